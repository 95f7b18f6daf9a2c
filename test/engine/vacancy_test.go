package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

// A small cache catches up by listing again, so the number of lists shows whether it did.
func TestInvariant6OnlyAListMadeDuringAVacancyIsCurrent(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	opts := apart(ns, probe(idle, []loop.Watch{loop.Self(templatesOf(ns))}))
	opts.Incumbents = map[string]claim.Incumbent{opts.Controllers[0].Name: {Namespace: ns, Name: "incumbent", Timing: claim.TimingFor(time.Minute)}}
	hand := func(to string, seconds int) {
		bed.Apply(t, ns, fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: incumbent}, spec: {holderIdentity: %q, leaseDurationSeconds: %d}}`, to, seconds))
	}
	lists := func(when string, p *testbed.Process, want int) {
		t.Helper()
		p.Await(t, health.Active)
		testbed.Must(t, testbed.Equal("lists "+when, p.Count("list", "podtemplates", ns), want))
	}

	// On a busy machine a process may list before it has read the Leases, and must then catch up.
	testbed.Eventually(t, func() error {
		p := start(t, bed, opts, nil, health.Active)
		defer p.Stop()
		return testbed.Equal("lists with nobody else there", p.Count("list", "podtemplates", ns), 1)
	})

	first := start(t, bed, opts, nil, health.Active)
	second := start(t, bed, opts, nil, health.Standby)
	first.Stop()
	lists("after another process", second, 2)
	second.Stop()

	for when, next := range map[string]string{"after an incumbent that let go": "", "after one that fell silent": "old-program"} {
		hand("old-program", 600)
		p := start(t, bed, opts, nil, health.Standby)
		hand(next, 1)
		lists(when, p, 2)
		p.Stop()
	}
}
