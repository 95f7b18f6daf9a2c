package manager

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/internal/engine/claim"
)

const fileHead = "apiVersion: flyball.io/v1alpha1\nkind: Config\n"

func TestAFileSetsWhatAFrontEndCan(t *testing.T) {
	cfg, err := load(t, fileHead+`
slices:
  - name: a
    controllers: [deployment, job, replicaset]
    besideIncumbent: [job]
    ignoreAPIServices: true
    incumbents: [{namespace: own, name: other, controllers: [deployment, job], leaseDuration: 1m}]
leaseDuration: 20s
retryPeriod: 1s
fallbackLeaseNamespace: own
workers: {deployment: 3}
client: {qps: 7, burst: 9}
`)
	if err != nil {
		t.Fatal(err)
	}
	p, err := NewProcess(cfg, "a")
	if err != nil {
		t.Fatal(err)
	}
	if want := (claim.Timing{Duration: 20 * time.Second, Deadline: 16 * time.Second, Period: time.Second}); p.Timing != want {
		t.Errorf("timing %+v, want %+v", p.Timing, want)
	}
	if p.QPS != 7 || p.Burst != 9 || p.Config.FallbackLeaseNamespace != "own" || !p.IgnoreAPIServices || p.Controllers[0].Workers != 3 {
		t.Errorf("got %+v", p.Options)
	}
	want := map[string]claim.Incumbent{
		"deployment-controller": {Namespace: "own", Name: "other", Timing: claim.Timing{Duration: time.Minute, Deadline: 10 * time.Second, Period: 2 * time.Second}},
		"replicaset-controller": {Namespace: "kube-system", Name: "kube-controller-manager", Timing: claim.IncumbentTiming},
	}
	if diff := cmp.Diff(want, p.Incumbents); diff != "" {
		t.Errorf("incumbents (-want +got):\n%s", diff)
	}
}

func TestBadProcessSettings(t *testing.T) {
	const slice = "slices: [{name: a, controllers: [core]}]\n"
	for text, want := range map[string]string{
		slice + "workers: {deploymnt: 1}":                                                        `did you mean "deployment"`,
		slice + "workers: {job: 0}":                                                              "between 1 and",
		slice + "workers: {job: 1, job-controller: 2}":                                           "named twice",
		slice + "log: {format: xml}":                                                             "--log-format",
		slice + "log: {level: loud}":                                                             "--log-level",
		slice + "log: {format: klog, level: debug}":                                              "is for the formats text and json",
		slice + "log: {format: klog, klogFlags: [--loud]}":                                       "klogFlags: unknown flag: --loud",
		slice + "log: {format: zap, zap: {encoder: xml}}":                                        "one of console, json",
		slice + "serve: {https: {flags: [secure-port=1]}}":                                       "serve.https: unexpected argument",
		slice + "serve: {https: {flags: [--secure-port=99999]}}":                                 "--secure-port 99999",
		slice + "libraryGates: {Nope: true}":                                                     "unrecognized feature gate: Nope",
		slice + "renewDeadline: 6s":                                                              "renewDeadline",
		slice + "fallbackLeaseNamespace: A":                                                      "cannot name a namespace",
		slice + "shutdownTimeout: -1s":                                                           "must not be negative",
		slice + "client: {contentType: xml}":                                                     "contentType must be",
		slice + "openShift: {defaultNodeSelector: 'a in'}":                                       "defaultNodeSelector",
		"slices: [{name: a, controllers: [core], incumbents: [{name: x, controllers: [core]}]}]": "cannot name a namespace",
		"slices: [{name: a, controllers: [core], incumbents: [{namespace: x, name: x}]}]":        "chooses no controller",
	} {
		if _, err := load(t, fileHead+text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
