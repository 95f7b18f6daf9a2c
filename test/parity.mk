.PHONY: parity

# ARGS takes go test's flags and the suite's own, as in ARGS='-run TestParity -focus job'.
parity: build bin/tools/kube-controller-manager bin/tools/kube-apiserver-1.34 bin/tools/kro bin/tools/kro-crds ## flyball beside kube-controller-manager and kro: scenarios, take-over, hand-back
	go test ./test/parity -tags parity -count=1 -v -parallel 16 -timeout 60m $(ARGS)
