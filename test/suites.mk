# The suites that `make test` leaves out. Their files have the build tag "extended".
#
# A target runs its suites in turn. SUITE picks one, as in `make parity SUITE=why`. ARGS takes go test's flags and
# a suite's own, as in ARGS='-run TestParity -focus job', and picks the target's first suite unless SUITE is set.
.PHONY: parity conformance faults bench test-real

pick  = $(or $(SUITE),$(if $(ARGS),$(firstword $(1)),$(1)))
needs = $(foreach s,$(call pick,$(1)),$(or $($(s).needs),$(error there is no suite "$(s)")))
play  = export HELM=$(abspath $(HELM)) COREDNS=$(abspath $(COREDNS)) PROMTOOL=$(PROMTOOL); status=0; \
  $(foreach s,$(call pick,$(1)),go test $($(s).test) -tags extended -count=1 -v -timeout 4h $(ARGS) || status=1;) exit $$status

# Set these to programs of your own to do without micromamba. promtool comes with Prometheus.
HELM     ?= bin/tools/helm-env/bin/helm
COREDNS  ?= bin/tools/coredns-env/bin/coredns
PROMTOOL ?= promtool

KCM := bin/tools/kube-controller-manager
KRO := bin/tools/kro bin/tools/kro-crds

scenarios.test  := ./test/parity -parallel 16 -skip TestGenerated
scenarios.needs := build $(KCM) $(KRO) bin/tools/kube-apiserver-1.34
generated.test  := ./test/parity -run TestGenerated
generated.needs := build $(KCM)
handover.test   := ./test/network -run TestHandOver
handover.needs  := build $(KCM)
autoscaler.test  := ./test/batch -run TestAutoscalersCompared
autoscaler.needs := build $(KCM)
why.test        := ./test/why -run TestIncumbents
why.needs       := build $(KCM) $(KRO)
plan.test       := ./test/composition -run TestPlanUnderKro
plan.needs      := build $(KRO)

specs.test  := ./test/conformance -parallel 14
specs.needs := build $(KCM) bin/tools/e2e.test

full.test   := ./test/faults
full.needs  := build bin/flyball-mutants
quick.test  := ./test/faults -run TestFaults -flyball $(CURDIR)/bin/flyball-race -width 10 -seeds 0,1,2,3,5,8,16,32
quick.needs := sandbox bin/flyball-race

compare.test  := ./bench/compare
compare.needs := build $(KCM) $(KRO)
slices.test   := ./bench
slices.needs  := build
fleet.test    := ./bench/fleet
fleet.needs   := build
cleanup.test  := ./test/cleanup -run TestScale
cleanup.needs := build
planning.test  := ./test/composition -run TestPlanAtScale
planning.needs := build

kubeadm.test   := ./test/real
kubeadm.needs  := $(REAL_NODES) sandbox $(SPEC_PROGRAMS) bin/tools/packages/specs $(HELM)
packages.test  := ./test/packages
packages.needs := build $(HELM)
application.test  := ./test/application
application.needs := build $(HELM)
dns.test       := ./test/dns -run TestRealCoreDNS
dns.needs      := build $(COREDNS)
agent.test     := ./test/fleet -run TestBehindAFirewall
agent.needs    := root build

parity: $(call needs,scenarios generated handover autoscaler why plan) ## Beside kube-controller-manager and kro. Suites: scenarios, generated, handover, autoscaler, why, plan
	$(call play,scenarios generated handover autoscaler why plan)

conformance: $(call needs,specs) ## Kubernetes' own end-to-end specs, on the sandbox
	$(call play,specs)

faults: $(call needs,full) ## Disturbed runs, judged by the audit log. SUITE=quick plays a few under the race detector
	$(call play,full)

bench: $(call needs,compare slices fleet cleanup planning) ## Timings, on a quiet machine. Suites: compare, slices, fleet, cleanup, planning
	$(call play,compare slices fleet cleanup planning)

test-real: $(call needs,kubeadm packages application dns agent) ## With real kubelets, Helm, promtool and CoreDNS. Suites: kubeadm (as root), packages, application, dns, agent (as root, with nft)
	$(call play,kubeadm packages application dns agent)
