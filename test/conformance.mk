.PHONY: conformance

# ARGS=-real runs kube-controller-manager in place of flyball, and ARGS='-focus Job' only some specs.
conformance: build bin/tools/e2e.test bin/tools/kube-controller-manager ## Kubernetes' own end-to-end specs, on the sandbox
	go test ./test/conformance -tags conformance -count=1 -v -parallel 14 -timeout 60m $(ARGS)
