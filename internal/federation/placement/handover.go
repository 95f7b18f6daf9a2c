package placement

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// available returns the available replicas that the member's spec lets it keep.
func (r Running) available() int64 { return min(r.Replicas, r.Available) }

// lacking returns how many of the total are not known to be available where they are meant to be. A status that is of an
// earlier spec proves nothing: a member that was scaled down and up again may still show pods that have gone.
func lacking(total int64, targets map[string]int64, running map[string]Running) int64 {
	for name, target := range targets {
		if r := running[name]; !r.Unobserved {
			total -= min(target, r.available())
		}
	}
	return max(0, total)
}

// Retain returns what each member is to run for now. It keeps available replicas above a member's target for as long as
// they stand in for ones that another member has yet to make available, and any replicas that have nowhere to go.
func Retain(total int64, targets map[string]int64, running map[string]Running) map[string]int64 {
	names := slices.Sorted(maps.Keys(targets))
	result := maps.Clone(targets)
	uncovered := lacking(total, targets, running)
	for _, name := range names {
		r, target := running[name], targets[name]
		needed := uncovered
		if r.Unobserved {
			// Whatever it has above its target, it has only if it has its target too.
			needed = max(0, needed-min(target, r.available()))
		}
		extra := max(0, r.available()-target)
		kept := min(extra, needed)
		if !r.Unobserved {
			uncovered -= kept
		}
		// A Deployment that is scaled down during a rollout loses pods of both templates, so it may go down by no more
		// than it can spare.
		switch {
		case !r.Updating || needed == 0 || r.available() == 0:
			result[name] = target + kept
		case r.Unobserved:
			result[name] = max(target, r.Replicas)
		default:
			result[name] = max(target, r.Replicas-(extra-kept))
		}
	}
	homeless := total
	for _, replicas := range result {
		homeless -= replicas
	}
	for _, name := range names {
		kept := max(0, min(running[name].Replicas-result[name], homeless))
		homeless -= kept
		result[name] += kept
	}
	return result
}

// HandOver sets each member's Surplus, and Stays of those that are leaving, once their Replicas are planned.
// running has the members that can be seen.
func (r Record) HandOver(total int64, old Record, running map[string]Running) {
	targets := map[string]int64{}
	// stranded has what the members ran that are given up and cannot be seen.
	stranded := map[string]int64{}
	var allStranded int64
	for name, e := range r.Members {
		targets[name] = e.Replicas
		if _, seen := running[name]; !seen && (e.Lost || e.Leaving) {
			stranded[name] = old.Members[name].Replicas + old.Members[name].Surplus
			allStranded += stranded[name]
		}
	}
	if total < old.planned() {
		running = r.ignoringRollouts(running)
	}
	retained := Retain(total, targets, running)
	missing := lacking(total, targets, running)
	noneReplaced := missing > 0 && missing >= min(allStranded, total)
	nobody := len(r.Holders()) == 0
	for name, e := range r.Members {
		_, seen := running[name]
		switch {
		case seen:
			e.Surplus = retained[name] - e.Replicas
		case !e.Lost && !e.Leaving:
			e.Surplus = min(old.Members[name].Surplus, missing)
		case noneReplaced:
			e.Surplus = stranded[name]
		}
		needed := e.Surplus > 0 || (!seen && missing > 0)
		switch {
		case !e.Leaving:
		case nobody || (needed && r.Unplaced > 0):
			e.Stays = NowhereToGo
		case needed:
			e.Stays = AwaitsReplacement
		}
		r.Members[name] = e
	}
}

// planned returns the sum of the members' replicas.
func (r Record) planned() (total int64) {
	for _, e := range r.Members {
		total += e.Replicas
	}
	return total
}

// ignoringRollouts is for a workload that its owner scales down. As in one cluster, no rollout holds that up.
func (r Record) ignoringRollouts(running map[string]Running) map[string]Running {
	running = maps.Clone(running)
	for name, state := range running {
		state.Updating = state.Updating && !r.Holds(name)
		running[name] = state
	}
	return running
}

// Moving reports whether some member keeps replicas until others have taken over.
func (r Record) Moving() bool {
	for _, e := range r.Members {
		if e.Surplus > 0 {
			return true
		}
	}
	return false
}

// Replaced reports whether a workload's pods in a member that cannot be seen have begun to be available elsewhere.
// Of whole copies it says only that the member has been given up.
func (r Record) Replaced(member string) bool {
	e := r.Members[member]
	return (e.Lost || e.Leaving) && e.Surplus == 0 && e.Stays != NowhereToGo
}

// AwaitsAll says why a whole copy of a workload has to stay in a leaving member, or is "". It may go once each
// member that remains and is not lost has a working one.
func (r Record) AwaitsAll(working sets.Set[string]) Reason {
	remaining := slices.DeleteFunc(r.Holders(), func(name string) bool { return r.Members[name].Lost })
	switch {
	case len(remaining) == 0:
		return NowhereToGo
	case !working.HasAll(remaining...):
		return AwaitsReplacement
	}
	return ""
}

// AwaitsAny is AwaitsAll for an object that runs no pods. One working copy is enough.
func (r Record) AwaitsAny(working sets.Set[string]) Reason {
	remaining := r.Holders()
	switch {
	case len(remaining) == 0:
		return NowhereToGo
	case !working.HasAny(remaining...):
		return AwaitsReplacement
	}
	return ""
}
