package shards

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/test/testbed"
)

// TestSpread has one fleet for all its parts, which run in order. The lease outlasts a busy machine.
func TestSpread(t *testing.T) {
	f := NewFleet(t, testbed.Shared(t), 6, "--lease-duration=2m")
	probes := f.Probes(t)
	f.Add(t, 3)
	report := f.AwaitSpread(t)
	t.Run("status and metrics agree on who holds what", func(t *testing.T) { metricsAgree(t, f, report) })
	t.Run("each family is served by the holder of the namespace", func(t *testing.T) { holdersServe(t, f, probes) })
	t.Run("only what must move does", func(t *testing.T) { onlyWhatMustMove(t, f, probes) })
	t.Run("a federated namespace is deleted across ranges", func(t *testing.T) { deleteNamespaces(t, f) })
}

func metricsAgree(t *testing.T, f *Fleet, report status.Report) {
	for _, r := range f.Replicas {
		identity := r.Identity(t)
		claims := report.Processes[slices.IndexFunc(report.Processes, func(p status.Process) bool { return p.Identity == identity })].Claims
		testbed.Eventually(t, func() (err error) {
			page := r.Get(t, "/metrics")
			for _, c := range report.Controllers {
				for i, holder := range c.Holders {
					series := fmt.Sprintf(`flyball_claim_info{controller=%q,range="%d"}`, c.Name, i)
					err = cmp.Or(err, testbed.Equal(series, Sum(t, page, series) == 1, holder == identity),
						testbed.Equal("ranges of "+c.Name, int(Sum(t, page, fmt.Sprintf("flyball_ranges{controller=%q}", c.Name))), len(c.Holders)))
				}
			}
			return cmp.Or(err, testbed.Equal("claims", int(Sum(t, page, "flyball_ranges_held{")), claims),
				testbed.Equal("kinds served by two ranges", Sum(t, page, "dynamic_controller_gvr_count "), 1))
		})
	}
}

// holdersServe takes from `flyball status --namespace` who should answer each probe, and from the logs who did.
func holdersServe(t *testing.T, f *Fleet, probes []Probe) {
	// The first replica to start may have served any namespace before the others came.
	var before []int
	for _, r := range f.Replicas {
		before = append(before, len(r.Log(t)))
	}
	Play(t, probes, 1)
	reports, worked := map[string]status.Report{}, map[string][]string{}
	for _, p := range probes {
		report, known := reports[p.Namespace]
		if !known {
			out, err := testbed.Command(testbed.Root("bin", "flyball"), "status", "--kubeconfig", f.Kubeconfig, "--namespace", p.Namespace, "-o", "json").Output()
			testbed.Must(t, cmp.Or(err, json.Unmarshal(out, &report)))
			reports[p.Namespace] = report
		}
		holders := report.Controllers[slices.IndexFunc(report.Controllers, func(c status.Controller) bool { return c.Name == p.Controller })].Holders
		testbed.Eventually(t, func() error {
			var writers []string
			for i, r := range f.Replicas {
				for line := range strings.Lines(r.Log(t)[before[i]:]) {
					if strings.Contains(line, "controller="+p.Controller+" ") && strings.Contains(line, p.Namespace+"/") {
						writers = append(writers, r.Identity(t))
						break
					}
				}
			}
			return testbed.Equal(p.Controller+" in "+p.Namespace, fmt.Sprint(writers), fmt.Sprint(holders))
		})
		worked[p.Controller] = append(worked[p.Controller], holders...)
	}
	for _, p := range probes[:3] {
		slices.Sort(worked[p.Controller])
		testbed.Must(t, testbed.Equal("replicas at work for "+p.Controller, len(slices.Compact(worked[p.Controller])), 3))
	}
}

func onlyWhatMustMove(t *testing.T, f *Fleet, probes []Probe) {
	stops := func(replicas []*Replica) (n int) {
		for _, r := range replicas {
			n += strings.Count(r.Log(t), "gave up a claim")
		}
		return n
	}
	// moves checks that each claim that moved came from or went to the replica, and counts them.
	moves := func(before, after status.Report, identity string) (n int) {
		for i, c := range after.Controllers {
			for j, holder := range c.Holders {
				if was := before.Controllers[i].Holders[j]; was != holder {
					if n++; was != identity && holder != identity {
						t.Errorf("range %d of %s moved from %s to %s", j, c.Name, was, holder)
					}
				}
			}
		}
		return n
	}
	three, old := f.AwaitSpread(t), slices.Clone(f.Replicas)
	stopped := stops(old)
	// The newcomer is ended here, since a process lasts only as long as the test that started it.
	newcomer := f.Add(t, 1)
	four := f.AwaitSpread(t)
	moved := moves(three, four, newcomer.Identity(t))
	testbed.Must(t, testbed.Equal("instances stopped for the newcomer", stops(old)-stopped, moved))
	Play(t, probes, 2)

	f.Remove(newcomer, newcomer.Stop)
	testbed.Must(t, testbed.Equal("claims that came back", moves(four, f.AwaitSpread(t), newcomer.Identity(t)), moved))
	testbed.Must(t, testbed.Equal("instances stopped in all", stops(old)-stopped, moved))
	Play(t, probes, 3)
}

// deleteNamespaces deletes two, of which at least one is in another range than the Namespace objects are.
func deleteNamespaces(t *testing.T, f *Fleet) {
	doomed := Namespaces("probed-", f.shards)[:2]
	for _, ns := range doomed {
		testbed.Must(t, f.Client.CoreV1().Namespaces().Delete(t.Context(), ns, metav1.DeleteOptions{}))
	}
	for _, ns := range doomed {
		testbed.Eventually(t, func() error {
			_, inMember := f.member.Client.CoreV1().ConfigMaps(ns).Get(t.Context(), "copied", metav1.GetOptions{})
			// No controller runs in the member, so its namespace stays terminating.
			copied, err := f.member.Client.CoreV1().Namespaces().Get(t.Context(), ns, metav1.GetOptions{})
			if err == nil && copied.DeletionTimestamp != nil && !apierrors.IsNotFound(inMember) {
				t.Fatalf("the copy of %s was deleted before its contents", ns)
			}
			return cmp.Or(err, testbed.Equal("the copy of "+ns+" is being deleted", copied.DeletionTimestamp != nil, true))
		})
	}
}
