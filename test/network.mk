.PHONY: test-handover

test-handover: build bin/tools/kube-controller-manager ## Services, budgets and quotas pass to flyball and back with nothing rewritten
	go test ./test/network -tags incumbent -count=1 -v -run TestHandOver
