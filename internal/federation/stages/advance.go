package stages

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// mostInterruptions is how often a soak may be cut short.
const mostInterruptions = 3

// Observed is how a member stands with the target.
type Observed struct {
	// Unreachable members are skipped. Unseen ones are ready, but their watch is not current, and are waited for.
	Unreachable, Unseen bool
	// Lacks is what the member has yet to get or to do, apart from making pods available. It is empty if nothing.
	Lacks             string
	Available, Wanted int64
	// Failure, unless empty, is why the member has given up, and FailedAt when.
	Failure  string
	FailedAt time.Time
}

// Situation is what Advance depends on.
type Situation struct {
	Stages []placement.Stage
	// Layout changes with the stages' order, selectors and approvals.
	Layout   string
	Deadline time.Duration
	// Observed has each member of the stages.
	Observed map[string]Observed
	// Suspended means that the object itself is paused.
	Suspended bool
	Now       time.Time
	// Due returns when a wait ends.
	Due func(began time.Time, wait time.Duration) time.Time
}

// Advance returns the state with every step taken that can be. wait, unless zero, is the time until a soak or a deadline ends.
func (s State) Advance(in Situation) (_ State, wait time.Duration) {
	if !s.Unfinished() && len(s.Members) == 0 {
		s.Progress = Progress{Phase: Complete}
		return s, 0
	}
	r := rollout{State: s.clone(), in: in}
	if r.Layout != "" && r.Layout != in.Layout {
		// The stages' numbers no longer say which were passed or approved.
		r.Stage, r.Approved, r.SoakSince = 0, 0, time.Time{}
	}
	r.Layout = in.Layout
	r.Stage = min(r.Stage, len(in.Stages)-1)
	maps.DeleteFunc(r.Members, func(name string, _ Member) bool {
		_, held := in.Observed[name]
		return !held
	})
	for _, name := range slices.Sorted(maps.Keys(r.Members)) {
		if r.reached(name) {
			r.observe(name)
		}
	}
	for r.step() {
	}
	return r.State, r.wait
}

type rollout struct {
	State
	in   Situation
	wait time.Duration
}

func (r *rollout) reached(member string) bool { return r.Of(member).Number == r.Target().Number }

// over reports whether a wait has ended, and otherwise notes when it will.
func (r *rollout) over(began time.Time, wait time.Duration) bool {
	left := r.in.Due(began, wait).Sub(r.in.Now)
	if left > 0 && (r.wait == 0 || left < r.wait) {
		r.wait = left
	}
	return left <= 0
}

func (r *rollout) set(phase Phase, format string, args ...any) {
	r.Phase, r.Message = phase, fmt.Sprintf(format, args...)
}

func (r *rollout) halt(member, why string) {
	if r.Phase != Halted {
		r.set(Halted, "%s %s", member, why)
		r.Culprit = member
	}
}

// observe notes whether a member that has been reached is available, and halts if it has failed.
func (r *rollout) observe(name string) {
	m, seen := r.Members[name], r.in.Observed[name]
	needed := seen.Wanted
	if m.Up && m.Pods > 0 {
		needed = min(needed, m.Pods) // Pods that a later scale has added say nothing about the revision.
	}
	if r.Tried == "" && seen.Wanted > 0 && slices.Contains(r.in.Stages[r.Stage].Members, name) {
		r.Tried = name
	}
	switch {
	case seen.Unreachable || r.in.Suspended:
		m.Since = time.Time{}
	case seen.Unseen:
	case seen.Lacks == "" && seen.Available >= needed:
		m = Member{Revision: m.Revision, Up: true, Pods: needed}
	default:
		m.Up, m.Pods = false, 0
		if m.Since.IsZero() {
			m.Since = r.in.Now
		}
		r.judge(name, m, seen)
	}
	r.Members[name] = m
}

// judge halts the rollout if a member that is not available will not become so.
func (r *rollout) judge(name string, m Member, seen Observed) {
	if !r.SoakSince.IsZero() {
		r.SoakSince = time.Time{}
		r.Interruptions++
	}
	switch {
	case seen.Failure != "" && !seen.FailedAt.Before(m.Since):
		r.halt(name, seen.Failure)
	case r.Interruptions >= mostInterruptions:
		r.halt(name, fmt.Sprintf("is not available, and the soak has been cut short %d times", r.Interruptions))
	case r.over(m.Since, r.in.Deadline):
		lacks := seen.Lacks
		if lacks == "" {
			lacks = fmt.Sprintf("has %d of %d available", seen.Available, seen.Wanted)
		}
		r.halt(name, fmt.Sprintf("%s after %v", lacks, r.in.Deadline))
	}
}

// members returns those of the stages that pass the test, in order.
func members(stages []placement.Stage, test func(string) bool) (found []string) {
	for _, stage := range stages {
		for _, name := range stage.Members {
			if test(name) {
				found = append(found, name)
			}
		}
	}
	return found
}

// step does what is next, and reports whether there may be more to do.
func (r *rollout) step() bool {
	stages, stage := r.in.Stages, r.in.Stages[r.Stage]
	busy := members(stages, func(name string) bool {
		m, listed := r.Members[name]
		seen := r.in.Observed[name]
		return listed && r.reached(name) && !seen.Unreachable && (!m.Up || seen.Unseen)
	})
	unreached := func(name string) bool { return !r.reached(name) }
	next := members(stages[:r.Stage+1], func(name string) bool { return unreached(name) && !r.in.Observed[name].Unreachable })
	protected := len(members(stages, unreached)) > 0
	reachable := members(stages, func(name string) bool { return !r.in.Observed[name].Unreachable })
	// The revision may itself be why its pods are out of sight.
	unproven := r.Tried != "" && protected && len(busy) == 0 && !slices.ContainsFunc(reachable, r.runs)
	if !unproven {
		r.UnprovenSince = time.Time{}
	}
	where := fmt.Sprintf("stage %d of %d", r.Stage+1, len(stages))
	switch {
	case r.Phase == Halted && (protected || len(busy) > 0):
	case !r.Unfinished() && len(busy) > 0:
		r.set(Progressing, "going back: waiting for %s", some(busy))
	case !r.Unfinished():
		r.complete()
	case r.Paused || r.in.Suspended:
		r.SoakSince = time.Time{}
		r.set(Paused, "at %s", where)
	case stage.Approval && r.Approved <= r.Stage && len(members(stages[r.Stage:], unreached)) > 0:
		r.set(WaitingForApproval, "%s needs approval to begin", where)
	case unproven:
		r.awaitProof(where)
	case len(reachable) == 0 && len(r.in.Observed) > 0:
		r.set(Progressing, "%s: no member can be reached", where)
	case len(next) > 0 && (stage.MaxConcurrent == 0 || len(busy) < stage.MaxConcurrent):
		r.Members[next[0]] = Member{Revision: r.Target().Number, Since: r.in.Now}
		r.SoakSince = time.Time{}
		r.Phase = Progressing
		r.observe(next[0])
		return true
	case len(busy) > 0:
		r.set(Progressing, "%s: waiting for %s", where, some(busy))
	case r.soaks(stage):
		r.set(Soaking, "%s is available, and soaks for %v", where, stage.Soak)
	case r.Stage+1 < len(stages):
		r.Progress = Progress{Phase: Progressing, Stage: r.Stage + 1, Approved: r.Approved}
		return true
	default:
		r.complete()
	}
	return false
}

// runs reports whether the member has available pods of the target.
func (r *rollout) runs(member string) bool {
	m := r.Members[member]
	return r.reached(member) && m.Up && m.Pods > 0
}

// awaitProof waits for some member to show pods of the target again, and halts if none does.
func (r *rollout) awaitProof(where string) {
	if r.UnprovenSince.IsZero() {
		r.UnprovenSince = r.in.Now
	}
	why := "had the revision and has no replicas left"
	if r.in.Observed[r.Tried].Unreachable {
		why = "had the revision and has become unreachable"
	}
	why += ", and no other member runs it"
	if r.over(r.UnprovenSince, r.in.Deadline) {
		r.halt(r.Tried, why)
		return
	}
	r.set(Progressing, "%s: %s %s; resume goes on without it", where, r.Tried, why)
}

// soaks reports whether an available stage has yet to stay so. One without a member that can be seen begins no soak.
func (r *rollout) soaks(stage placement.Stage) bool {
	seen := slices.ContainsFunc(stage.Members, func(name string) bool { return !r.in.Observed[name].Unreachable })
	if stage.Soak == 0 || (!seen && r.SoakSince.IsZero()) {
		return false
	}
	if r.SoakSince.IsZero() {
		r.SoakSince = r.in.Now
	}
	return !r.over(r.SoakSince, stage.Soak)
}

func (r *rollout) complete() {
	r.Revisions[len(r.Revisions)-1].Good = true
	r.Stable = r.Target().Number
	r.Members, r.Layout = nil, ""
	r.Progress = Progress{Phase: Complete}
	r.wait = 0
	r.prune()
}

// some names the first few.
func some(names []string) string {
	const few = 3
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
