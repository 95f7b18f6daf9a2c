VERSION    ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
KUBERNETES := v1.37.2
PLATFORMS  ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
BIN        := bin
LDFLAGS    := -s -w -X github.com/flyball-io/flyball/internal/engine/version.stamped=$(VERSION)

kube_ldflags = -s -w $(foreach p,k8s.io/component-base/version k8s.io/client-go/pkg/version,-X $(p).gitVersion=$(1) -X $(p).gitMajor=1 -X $(p).gitMinor=$(word 2,$(subst ., ,$(1))))

.DEFAULT_GOAL := build
.PHONY: help build run run-real test lint generate dist clean

include test/tools.mk
REAL_NODES := root flyball bin/flyball-real $(NODE_PROGRAMS) bin/tools/packages/node

help: ## List these targets
	@awk -F ':.* ## ' '/^[a-z-]+:.* ## / {printf "%-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: flyball sandbox ## Both binaries, into bin/

run: build ## A hub and two members with flyball on them, until Ctrl-C
	bin/flyball-sandbox up --dir .sandbox --members 2 --apply examples/deployment.yaml

run-real: $(REAL_NODES) ## As root: a two-node kubeadm cluster with real containers and flyball, until Ctrl-C
	exec bin/flyball-real up --end-with-parent --dir .sandbox --patches examples/kubeadm/patches

# The suites mostly wait, so they start first, and more packages run at once than there are cores. `make lint` vets.
test: build ## Unit tests, and tests against a real API server
	go test -p 5 -vet=off -shuffle=on -timeout 20m ./test/... ./...
	go -C sandbox test -vet=off ./...

lint: bin/tools/golangci-lint ## go vet and golangci-lint
	$(foreach m,. sandbox,go -C $(m) vet -tags extended ./... && (cd $(m) && $(CURDIR)/bin/tools/golangci-lint run --build-tags extended) &&) true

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

clean: ## Remove all that make has made
	rm -rf bin dist .sandbox

include test/suites.mk

# Steps of the targets above. Go knows whether a binary is up to date, so make always asks it.
.PHONY: flyball sandbox root bin/flyball-real bin/flyball-mutants bin/flyball-race dist/root

flyball:
	go build -ldflags '$(LDFLAGS)' -o $(BIN)/flyball ./cmd/flyball

sandbox:
	go -C sandbox build -ldflags '$(call kube_ldflags,$(KUBERNETES))' -o $(abspath $(BIN))/flyball-sandbox ./cmd/flyball-sandbox

root:
	$(if $(filter 0,$(shell id -u)),,$(error real nodes need root; `make run` does not))

bin/flyball-real:
	go -C sandbox build -ldflags '-s -w' -o $(CURDIR)/$@ ./cmd/flyball-real

bin/flyball-mutants:
	go build -tags mutants -ldflags '$(LDFLAGS)' -o $@ ./cmd/flyball

bin/flyball-race:
	go build -race -ldflags '$(LDFLAGS)' -o $@ ./cmd/flyball

# What the Dockerfile puts in the image.
dist/root:
	CGO_ENABLED=0 GOFLAGS=-trimpath $(MAKE) flyball BIN=$@/usr/local/bin
	for name in kube-controller-manager kro federation-controller-manager; do ln -sf flyball $@/usr/local/bin/$$name; done
