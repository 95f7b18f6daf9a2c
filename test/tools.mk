# Kubernetes' own programs, built from the modules in test/tools for the suites that compare with them.
OLDEST := v1.34.3

kube_ldflags = -s -w $(foreach p,k8s.io/component-base/version k8s.io/client-go/pkg/version,-X $(p).gitVersion=$(1) -X $(p).gitMajor=1 -X $(p).gitMinor=$(word 2,$(subst ., ,$(1))))

bin/tools/kube-controller-manager: test/tools/kubernetes/go.mod
	go -C $(<D) build -ldflags '$(call kube_ldflags,$(KUBERNETES))' -o $(CURDIR)/$@ k8s.io/kubernetes/cmd/kube-controller-manager
	touch $@

bin/tools/kube-apiserver-1.34: test/tools/oldest/go.mod
	go -C $(<D) build -ldflags '$(call kube_ldflags,$(OLDEST))' -o $(CURDIR)/$@ k8s.io/kubernetes/cmd/kube-apiserver
	touch $@

bin/tools/e2e.test: test/tools/kubernetes/go.mod test/tools/kubernetes/conformance_test.go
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
