# Kubernetes' own programs, built from the modules in test/tools for the suites that compare with them.
OLDEST := v1.34.3

kube_ldflags = -s -w $(foreach p,k8s.io/component-base/version k8s.io/client-go/pkg/version,-X $(p).gitVersion=$(1) -X $(p).gitMajor=1 -X $(p).gitMinor=$(word 2,$(subst ., ,$(1))))

TOOLS := test/tools/kubernetes

# build_tool builds the package $(1) of that module as the target.
build_tool = go -C $(TOOLS) build -ldflags '$(call kube_ldflags,$(KUBERNETES))' -o $(CURDIR)/$@ $(1) && touch $@

$(addprefix bin/tools/,kube-controller-manager kube-apiserver kube-scheduler kube-proxy kubelet kubeadm kubectl): $(TOOLS)/go.mod
	$(call build_tool,k8s.io/kubernetes/cmd/$(@F))

bin/tools/etcd: $(TOOLS)/go.mod
	$(call build_tool,go.etcd.io/etcd/server/v3)

bin/tools/coredns bin/tools/pause: bin/tools/%: $(TOOLS)/go.mod $(TOOLS)/%/main.go
	$(call build_tool,./$*)

bin/tools/ginkgo: $(TOOLS)/go.mod
	$(call build_tool,github.com/onsi/ginkgo/v2/ginkgo)

bin/tools/agnhost: $(TOOLS)/go.mod
	$(call build_tool,k8s.io/kubernetes/test/images/agnhost)

bin/tools/nnp: $(TOOLS)/go.mod
	$(call build_tool,k8s.io/kubernetes/test/images/nonewprivs)

bin/tools/sample-apiserver: $(TOOLS)/go.mod
	$(call build_tool,k8s.io/sample-apiserver)

# The data files of the specs' images.
bin/tools/spec-files: bin/tools/agnhost
	images=$$(go -C $(TOOLS) list -m -f '{{.Dir}}' k8s.io/kubernetes)/test/images && \
	  install -D -m 644 -t $@ $$images/agnhost/porter/localhost.* && \
	  install -D -m 644 -t $@/nautilus $$images/nautilus/html/* && \
	  install -D -m 644 -t $@/kitten $$images/kitten/html/*
	touch $@

bin/tools/kube-apiserver-1.34: test/tools/oldest/go.mod
	go -C $(<D) build -ldflags '$(call kube_ldflags,$(OLDEST))' -o $(CURDIR)/$@ k8s.io/kubernetes/cmd/kube-apiserver
	touch $@

bin/tools/e2e.test: $(TOOLS)/go.mod $(TOOLS)/conformance_test.go
	go -C $(<D) test -vet=off -ldflags '$(call kube_ldflags,$(KUBERNETES))' -c -o $(CURDIR)/$@ .
	touch $@

# kro, and the CRDs of its chart.
KRO := v0.9.3

bin/tools/kro:
	GOBIN=$(CURDIR)/bin/tools go install github.com/kubernetes-sigs/kro/cmd/controller@$(KRO)
	mv bin/tools/controller $@

bin/tools/kro-crds:
	go mod download github.com/kubernetes-sigs/kro@$(KRO)
	mkdir -p $@.new
	install -m 644 $$(go env GOMODCACHE)/github.com/kubernetes-sigs/kro@$(KRO)/helm/crds/*.yaml $@.new
	mv $@.new $@
