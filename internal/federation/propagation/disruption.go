package propagation

import (
	"slices"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// planDisruptions has a budget over divided replicas count the pods of all members. As written, it would let a member
// with few replicas evict none, ever. Any other budget is copied as it is.
func (s *hubSync) planDisruptions(next *plan) {
	next.record.Each = !s.coversOnlyDivided()
	if next.record.Each {
		return
	}
	for name := range next.adjust {
		others, starting := s.otherBudgets(name, next)
		have := s.observed[name].copy
		next.adjust[name] = func(c *kinds.Object) {
			kinds.ShareBudget(c, others)
			if starting && have != nil {
				kinds.KeepBudget(c, have)
			}
		}
	}
}

// otherBudgets returns the copies in the other members, with nil for one that cannot be seen. starting means that
// one of those will be in a moment, as after a restart.
func (s *hubSync) otherBudgets(member string, next *plan) (others []*kinds.Object, starting bool) {
	for name := range s.oldRecord.Members {
		switch seen, joined := s.observed[name]; {
		case name == member || !joined || next.lost.Has(name):
		case seen.err != nil:
			others = append(others, nil)
			starting = starting || seen.startingUntil.After(s.now)
		case seen.copy != nil:
			others = append(others, seen.copy)
		}
	}
	return others, starting
}

// coversOnlyDivided reports whether the budget selects the pods of some federated workload, and each of those is divided.
func (s *hubSync) coversOnlyDivided() bool {
	var divided []bool
	for _, k := range s.snapshot.kinds {
		if !k.Serves() {
			continue
		}
		for _, workload := range k.in(s.key.Namespace) {
			if hasFinalizer(workload) && k.Covers(s.obj, workload) {
				divided = append(divided, k.Division == kinds.Replicas && !recordOf(workload).Each)
			}
		}
	}
	return len(divided) > 0 && !slices.Contains(divided, false)
}
