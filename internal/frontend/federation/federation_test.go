package federation

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/manager"
)

func TestFederationSwitches(t *testing.T) {
	const allButJobs = "-namespaces -configmaps -secrets -services -horizontalpodautoscalers.autoscaling -deployments.apps -replicasets.apps -daemonsets.apps -ingresses.networking.k8s.io" +
		" -serviceaccounts -roles.rbac.authorization.k8s.io -rolebindings.rbac.authorization.k8s.io -networkpolicies.networking.k8s.io" +
		" -statefulsets.apps -persistentvolumeclaims -cronjobs.batch -poddisruptionbudgets.policy"
	for _, tt := range []struct {
		value, without, demanded string
		dns                      bool
	}{
		{"", "", "", true},
		{"services=false, jobs=true,ingresses=maybe,typo=false", "-services", "ingresses.networking.k8s.io jobs.batch", true},
		{"*,-secrets,-service-dns", "-secrets", "", false},
		{"jobs", allButJobs, "jobs.batch", false},
	} {
		s := parseSwitches(strings.Split(tt.value, ","))
		if without, demanded := strings.Join(s.without(), " "), strings.Join(s.demanded(), " "); without != tt.without || demanded != tt.demanded || s.on(serviceDNS) != tt.dns {
			t.Errorf("%q: without %q, demanded %q, DNS %t", tt.value, without, demanded, s.on(serviceDNS))
		}
	}
}

func translateFederation(t *testing.T, args string) (_ manager.Process, log string, _ error) {
	t.Helper()
	var f federationFrontEnd
	var out bytes.Buffer
	f.add(pflag.NewFlagSet("", pflag.ContinueOnError))
	if err := f.flags.Parse(strings.Fields("--controllers=service-dns=false " + args)); err != nil {
		t.Fatal(err)
	}
	p, err := f.process()
	p.LogWarnings(slog.New(slog.NewTextHandler(&out, nil)))
	return p, out.String(), err
}

func TestProfilesAreForLoopbackUnlessAskedFor(t *testing.T) {
	for args, want := range map[string][2]bool{"": {false, true}, "--profiling": {true, false}, "--profiling=false": {false, false}} {
		p, _, err := translateFederation(t, args)
		if err != nil {
			t.Fatal(err)
		}
		if got := [2]bool{p.Config.Serve.Profiling, p.Config.Serve.LoopbackProfiling}; got != want {
			t.Errorf("%q: to anyone and to loopback are %v, want %v", args, got, want)
		}
	}
}

func TestFederationFlags(t *testing.T) {
	if p, log, err := translateFederation(t, ""); err != nil || p.QPS != 0 || len(p.Incumbents) != 0 || log != "" {
		t.Errorf("the defaults limit, elect or warn: %+v, %q, %v", p, log, err)
	}
	p, log, err := translateFederation(t, "--federated-api-qps=5 --leader-elect --federation-only-namespace=fed --log-flush-frequency=1s")
	lock := p.Incumbents["federation-propagation-controller"].String()
	if err != nil || p.QPS != 5 || p.Burst != 30 || lock != "fed/"+federationLock || !strings.Contains(log, "the lock is a Lease") || !strings.Contains(log, "--log-flush-frequency") {
		t.Errorf("got %+v, %q, %v", p, log, err)
	}
	p, _, err = translateFederation(t, "--controllers=-secrets,-jobs,services=true --federate=-secrets,statefulsets.apps")
	s := p.Config.Federation
	if got := strings.Join(append(s.Kinds, s.Required...), " "); err != nil || got != "-jobs.batch -secrets statefulsets.apps services" {
		t.Errorf("the kinds and the required ones are %q, %v", got, err)
	}
	for args, want := range map[string]string{
		"--leader-elect-resource-lock=secrets":             "must be leases",
		"--leader-elect --leader-elect-renew-deadline=20s": "--leader-elect-renew-deadline",
		"--cluster-monitor-period=0":                       "must be positive",
		"--hub=both":                                       "shared or dedicated",
		"--federate=leases.coordination.k8s.io":            "cannot be federated",
	} {
		if _, _, err := translateFederation(t, args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
