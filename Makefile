VERSION    ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
KUBERNETES := v1.37.2
GOLANGCI   := v2.15.0

LDFLAGS      := -s -w -X github.com/flyball-io/flyball/internal/engine/version.stamped=$(VERSION)
KUBE_LDFLAGS := -s -w $(foreach p,k8s.io/component-base/version k8s.io/client-go/pkg/version,-X $(p).gitVersion=$(KUBERNETES) -X $(p).gitMajor=1 -X $(p).gitMinor=37)
MODULES      := . sandbox
PLATFORMS    ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
BIN          := bin
# The suites that have targets of their own.
SUITES       := bench,conformance,coredns,faults,incumbent,packages,parity,real,scale

.PHONY: build flyball sandbox run test lint generate dist image-root clean

build: flyball sandbox ## Both binaries, into bin/

flyball:
	go build -ldflags '$(LDFLAGS)' -o $(BIN)/flyball ./cmd/flyball

sandbox:
	go -C sandbox build -ldflags '$(KUBE_LDFLAGS)' -o $(abspath $(BIN))/flyball-sandbox ./cmd/flyball-sandbox

run: build ## A hub and two members with flyball on them, until Ctrl-C
	bin/flyball-sandbox up --dir .sandbox --members 2 --apply examples/deployment.yaml

test: build ## Unit tests, and tests against a real API server
	go test -timeout 20m ./...
	go -C sandbox test ./...

lint: bin/tools/golangci-lint
	$(foreach m,$(MODULES),go -C $(m) vet -tags $(SUITES) ./... && (cd $(m) && $(CURDIR)/bin/tools/golangci-lint run --build-tags $(SUITES)) &&) true

generate: sandbox ## Rewrite the generated files
	go generate ./...

dist: ## Static archives with both binaries, and their checksums, into dist/
	rm -rf dist
	for platform in $(PLATFORMS); do \
	  name=flyball_$(VERSION)_$$platform; \
	  CGO_ENABLED=0 GOFLAGS=-trimpath GOOS=$${platform%_*} GOARCH=$${platform#*_} $(MAKE) build BIN=dist/$$name && \
	  cp -R CHANGELOG.md LICENSE NOTICE README.md deploy docs examples dist/$$name && \
	  tar -C dist -czf dist/$$name.tar.gz $$name && rm -r dist/$$name || exit 1; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz > SHA256SUMS

image-root: ## What the Dockerfile puts in the image, into dist/root
	CGO_ENABLED=0 GOFLAGS=-trimpath $(MAKE) flyball BIN=dist/root/usr/local/bin
	for name in kube-controller-manager kro federation-controller-manager; do ln -sf flyball dist/root/usr/local/bin/$$name; done

clean:
	rm -rf bin dist .sandbox

bin/tools/golangci-lint:
	GOBIN=$(CURDIR)/bin/tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI)

-include test/*.mk
