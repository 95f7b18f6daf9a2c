.PHONY: bench

bench: build ## Timed cases; the machine must be quiet
	go test ./bench -tags bench -count=1 -v -timeout 60m $(ARGS)
