.PHONY: test-packages

# Set HELM to a Helm of your own to do without micromamba. promtool comes with Prometheus.
HELM     ?= bin/tools/helm-env/bin/helm
PROMTOOL ?= promtool

test-packages: build $(HELM) ## The chart, the alerts, the archive, the image's files and `go install`
	HELM=$(abspath $(HELM)) PROMTOOL=$(PROMTOOL) go test ./test/packages -tags packages -count=1 -v -timeout 60m $(ARGS)

bin/tools/helm-env/bin/helm:
	micromamba create -y -q -p $(CURDIR)/bin/tools/helm-env -c conda-forge kubernetes-helm=4.2.0
