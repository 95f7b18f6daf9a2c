.PHONY: run-real test-real real root

# What a node runs, and what is in its images. The packages are only unpacked, not installed.
NODE_PROGRAMS := $(addprefix bin/tools/,kubelet kubeadm kubectl kube-proxy kube-apiserver kube-scheduler etcd coredns pause)
NODE_PACKAGES := containerd runc containernetworking-plugins iptables busybox
SPEC_PROGRAMS := $(addprefix bin/tools/,kube-controller-manager agnhost sample-apiserver nnp e2e.test ginkgo spec-files)
SPEC_PACKAGES := bash curl bind9-dnsutils netcat-openbsd iproute2 socat nginx-light

run-real: root flyball real $(NODE_PROGRAMS) bin/tools/packages/node ## As root: a two-node kubeadm cluster with real containers and flyball, until Ctrl-C
	exec bin/flyball-real up --end-with-parent --dir .sandbox --patches examples/kubeadm/patches

# ARGS takes go test's flags and the suite's own, as in ARGS='-run TestSpecs -focus Job'.
test-real: root build real $(NODE_PROGRAMS) $(SPEC_PROGRAMS) bin/tools/packages/node bin/tools/packages/specs $(HELM) ## As root: the suites that need such a cluster
	HELM=$(abspath $(HELM)) go test ./test/real -tags real -count=1 -v -timeout 4h $(ARGS)

root:
	$(if $(filter 0,$(shell id -u)),,$(error real nodes need root; `make run` does not))

real:
	go -C sandbox build -ldflags '-s -w' -o $(abspath $(BIN))/flyball-real ./cmd/flyball-real

bin/tools/packages/node:
	sandbox/unpack-packages.sh $(@D) $(NODE_PACKAGES)
	touch $@

bin/tools/packages/specs:
	sandbox/unpack-packages.sh $(@D) $(SPEC_PACKAGES)
	touch $@
