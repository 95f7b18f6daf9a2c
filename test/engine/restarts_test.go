package engine

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

// neverFills keeps a process from getting to work, as if it ran out of memory on its first list.
func neverFills(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
	if r.Resource == "podtemplates" {
		time.Sleep(5 * pace.Period / 2)
		return nil, http.ErrHandlerTimeout
	}
	return send()
}

func TestASliceThatKeepsCrashingBeforeItWorksIsLost(t *testing.T) {
	r := newRivalry(t)
	steady, core := r.duty(probe(idle, nil)), r.duty(probe(idle, []loop.Watch{loop.Self(templatesOf(r.ns))}))
	start(t, r.Bed, r.slice(steady), nil, health.Active)
	first := start(t, r.Bed, r.slice(core), nil, health.Active)
	testbed.Eventually(t, r.hasBeen("open kept"))
	r.elect(t, "standby", false)

	first.Stop()
	opts := r.slice(core)
	opts.REST = r.Grant(t, opts.Needs())
	// It is never away for as long as the grace, nor there for long enough to be found unable.
	testbed.Within(t, 6*pace.Deadline, func() error {
		crashing := start(t, r.Bed, opts, neverFills, health.Starting)
		time.Sleep(pace.Period)
		crashing.Stop()
		return r.hasBeen("open kept closing offered standby")()
	})
}

func TestTheGraceDoesNotBeginAgainWithEachProcess(t *testing.T) {
	r := newRivalry(t)
	restarting, core := r.slice(r.duty(probe(idle, nil))), r.duty(probe(idle, nil))
	restarting.Duties = r.slice(core).Duties
	restarting.REST = r.Grant(t, restarting.Needs())
	last := start(t, r.Bed, restarting, nil, health.Active)
	lost := start(t, r.Bed, r.slice(core), nil, health.Active)
	testbed.Eventually(t, r.hasBeen("open kept"))
	r.elect(t, "standby", false)

	lost.Stop()
	testbed.Within(t, 6*pace.Deadline, func() error {
		time.Sleep(3 * pace.Period / 2)
		next := testbed.NewProcess(t)
		r.Start(t, next, restarting)
		time.Sleep(pace.Period / 2)
		last.Stop()
		last = next
		return r.hasBeen("open kept closing offered standby")()
	})
}

func TestASliceThatComesAndGoesPausesTheOthersOnce(t *testing.T) {
	r := newRivalry(t)
	writer, flapping := r.writer(t, always()), r.duty(probe(idle, nil))
	start(t, r.Bed, r.slice(writer), nil, health.Active)
	history := "open"
	for _, loss := range []string{"closing offered open", "open"} {
		p := start(t, r.Bed, r.slice(flapping), nil, health.Active)
		testbed.Eventually(t, r.hasBeen(history+" kept"))
		p.Stop()
		history += " kept " + loss
		testbed.Eventually(t, r.hasBeen(history))
		r.awaitWrites(t)
	}
	r.elect(t, "latecomer", false)
	testbed.Eventually(t, r.hasBeen(history+" latecomer"))
}

func TestACommandLineDoesNotExcuseWhatASliceHasRun(t *testing.T) {
	r := newRivalry(t)
	frontEnd, core := r.slice(r.duty(probe(idle, nil))), r.duty(probe(idle, nil))
	frontEnd.Duties, frontEnd.Timing = nil, pace
	p := start(t, r.Bed, frontEnd, nil, health.Active)
	slice := start(t, r.Bed, r.slice(core), nil, health.Active)
	r.elect(t, "standby", false)
	testbed.Consistently(t, 3*pace.Period, r.hasBeen("kept"))

	slice.Stop()
	testbed.Eventually(t, r.hasBeen("kept closing offered standby"))
	if missing := fmt.Sprint(p.Engines[0].Missing()); !strings.Contains(missing, core.Name) {
		t.Errorf("missing are %s", missing)
	}
}
