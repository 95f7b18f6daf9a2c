.PHONY: bench bench-slices

# Both need a quiet machine. ARGS takes go test's flags and the suite's own, as in ARGS='-run Rollout -rounds 1'.
bench: build bin/tools/kube-controller-manager bin/tools/kro bin/tools/kro-crds ## flyball against the programs that it replaces
	go test ./bench/compare -tags bench -count=1 -v -timeout 4h $(ARGS)

bench-slices: build ## Timed cases of slicing, sharding and hand-over
	go test ./bench -tags bench -count=1 -v -timeout 60m $(ARGS)
