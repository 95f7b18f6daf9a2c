package claim

import (
	"fmt"
	"slices"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/version"
)

const problemsShown, problemLength = 3, 300

// record describes the process as it now stands.
func (t *term) record() Record {
	r := Record{
		Slice: t.Slice, Version: version.String(), Shards: t.Shards, Started: t.started, Duties: t.widenDuties(), Unwanted: t.Unwanted,
		Stopped: map[string]string{}, Unable: map[string]string{}, Problems: map[string][]health.Problem{},
	}
	for _, c := range t.Candidates {
		report := c.Health.Report()
		if t.canRun(c) {
			r.Ready = append(r.Ready, c.Controller)
		} else {
			r.Waiting = append(r.Waiting, c.Controller)
		}
		if !c.Sharded {
			r.Singletons = append(r.Singletons, c.Controller)
		}
		if report.State == health.Dormant {
			r.Dormant = append(r.Dormant, c.Controller)
		} else if report.Unable != "" {
			r.Unable[c.Controller] = report.Unable[:min(len(report.Unable), problemLength)]
		}
		if report.Partial {
			r.Partial = append(r.Partial, c.Controller)
		}
		problems := report.Problems
		if report.Stuck != "" {
			problems = append([]health.Problem{{Subject: "stuck", Message: report.Stuck}}, problems...)
		}
		if more := len(problems) - problemsShown; more > 0 {
			problems = append(problems[:problemsShown], health.Problem{Subject: "more", Message: fmt.Sprintf("%d more in /readyz?verbose", more)})
		}
		for _, problem := range problems {
			problem.Message = problem.Message[:min(len(problem.Message), problemLength)]
			r.Problems[c.Controller] = append(r.Problems[c.Controller], problem)
		}
	}
	for _, g := range t.guards {
		r.Guards = append(r.Guards, g.String())
		if version := g.stoppedFor(); version != "" {
			r.Stopped[g.String()] = version
		}
	}
	slices.Sort(r.Guards)
	return r
}

// widenDuties returns the process's duties. What a slice adds to them stays after the slice has gone.
func (t *term) widenDuties() map[string]Duties {
	t.widening.Lock()
	defer t.widening.Unlock()
	widened := map[string]Duties{}
	for lease, duties := range t.Duties {
		widened[lease] = t.leases.latest().widen(lease, duties)
	}
	t.Duties = widened
	return widened
}
