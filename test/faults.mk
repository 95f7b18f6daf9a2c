.PHONY: faults faults-quick flyball-mutants

FAULTS = go test ./test/faults -tags faults -count=1 -v

# ARGS takes go test's flags and the suite's own, as in ARGS='-run TestFaults -seeds 3,19'.
faults: build flyball-mutants ## 1,000 disturbed runs, judged by the audit log, and proof that the judge can fail
	$(FAULTS) -timeout 3h $(ARGS)

flyball-mutants:
	go build -tags mutants -ldflags '$(LDFLAGS)' -o bin/flyball-mutants ./cmd/flyball

faults-quick: sandbox ## A few seeds of the same, on a flyball built with the race detector
	go build -race -ldflags '$(LDFLAGS)' -o bin/flyball-race ./cmd/flyball
	$(FAULTS) -timeout 20m -run TestFaults -flyball $(CURDIR)/bin/flyball-race -width 10 -seeds 0,1,2,3,5,8
