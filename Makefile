VERSION    ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
KUBERNETES := v1.37.2
GOLANGCI   := v2.15.0

LDFLAGS      := -s -w -X github.com/flyball-io/flyball/internal/version.stamped=$(VERSION)
KUBE_LDFLAGS := -s -w $(foreach p,k8s.io/component-base/version k8s.io/client-go/pkg/version,-X $(p).gitVersion=$(KUBERNETES) -X $(p).gitMajor=1 -X $(p).gitMinor=37)
MODULES      := . sandbox
# The suites that have targets of their own.
SUITES       := bench,conformance,coredns,faults,incumbent,parity,scale

.PHONY: build flyball sandbox run test lint generate clean

build: flyball sandbox ## Both binaries, into bin/

flyball:
	go build -ldflags '$(LDFLAGS)' -o bin/flyball ./cmd/flyball

sandbox:
	go -C sandbox build -ldflags '$(KUBE_LDFLAGS)' -o ../bin/flyball-sandbox ./cmd/flyball-sandbox

run: build ## A control plane with flyball on it, until Ctrl-C
	bin/flyball-sandbox up --dir .sandbox --apply examples/deployment.yaml

test: build ## Unit tests, and tests against a real API server
	go test -timeout 20m ./...
	go -C sandbox test ./...

lint: bin/tools/golangci-lint
	$(foreach m,$(MODULES),go -C $(m) vet -tags $(SUITES) ./... && (cd $(m) && $(CURDIR)/bin/tools/golangci-lint run --build-tags $(SUITES)) &&) true

generate: ## Rewrite the generated files
	go generate ./...

clean:
	rm -rf bin dist .sandbox

bin/tools/golangci-lint:
	GOBIN=$(CURDIR)/bin/tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI)

-include test/*.mk
