.PHONY: cleanup-scale

cleanup-scale: build ## Delete a namespace of 20,000 objects
	go test ./test/cleanup -tags scale -run TestScale -count=1 -v -timeout 30m
