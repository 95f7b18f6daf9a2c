.PHONY: test-why

test-why: build bin/tools/kube-controller-manager bin/tools/kro bin/tools/kro-crds ## `flyball why` where the real programs run the controllers
	go test ./test/why -tags incumbent -count=1 -v -run TestIncumbents
