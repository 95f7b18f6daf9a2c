package federation

import (
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestFailOverKeepsItsDeadlineUnderNewHolders(t *testing.T) {
	// No process lasts for two probes, or for the grace period.
	const life, period, grace = 4 * time.Second, 7 * time.Second, 10 * time.Second
	f := federate(t, config.FederationSettings{ProbePeriod: seconds(period.Seconds()), ProbeFailures: 2, FailoverAfter: seconds(grace.Seconds())})
	ns := f.namespace(t)
	_, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 6, ""))
	a.run(t, 3)
	b.run(t, 3)

	f.flyball.Stop()
	cut := time.Now()
	f.b.cut()
	defer f.b.mend()
	testbed.Eventually(t, func() error {
		f.start(t)
		defer f.flyball.Stop()
		return testbed.Poll(life, func() error { return a.is(t, replicas, "6") })
	})
	// A condition's time has whole seconds.
	if took := time.Since(cut); took < period+grace-time.Second {
		t.Errorf("failed over after %v", took)
	}
}
