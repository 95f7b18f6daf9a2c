.PHONY: test-dns

# Set COREDNS to the path of a CoreDNS to use that one, and so do without micromamba.
COREDNS ?= bin/tools/coredns-env/bin/coredns

test-dns: build $(COREDNS) ## A real CoreDNS answers for a federated Service before and after a member's endpoints go
	COREDNS=$(abspath $(COREDNS)) go test ./test/dns -tags coredns -count=1 -v -run TestRealCoreDNS

bin/tools/coredns-env/bin/coredns:
	micromamba create -y -q -p $(CURDIR)/bin/tools/coredns-env -c conda-forge coredns=1.8.4
