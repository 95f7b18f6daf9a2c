package propagation

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// firstProbeWait is how long a decision waits for a member's first probe.
const firstProbeWait = 3 * time.Second

// situation gathers what selection depends on. ready is false while a new member awaits its first probe, or an
// autoscaler's target its placement.
func (s *hubSync) situation(needed sets.Set[string]) (_ placement.Situation, ready bool) {
	situation := placement.Situation{Clusters: s.snapshot.clusters, Old: s.oldRecord, Copies: s.copyHolders(), Needed: needed, Now: s.now, Grace: s.FailoverAfter}
	firstDivision := !hasFinalizer(s.obj) && s.kind.Division != kinds.Whole
	for _, m := range s.snapshot.members {
		if wait := m.noticed.Add(firstProbeWait).Sub(s.now); firstDivision && !m.probed && wait > 0 {
			s.wakeAfter(wait)
			return situation, false
		}
	}
	if s.kept() {
		situation.Needed = needed.Union(sets.KeySet(s.oldRecord.Members))
	}
	// Records say what is needed, and stand in for rules that cannot be read. Neither may lead beyond the Namespace's members.
	if bound, err := s.findPolicy().Bound(s.kind.resource.Kind, s.home()); err == nil {
		situation.Within = bound.Members(situation.Clusters)
		situation.Needed = situation.Needed.Intersection(situation.Within)
	}
	if s.kind.name == kinds.Autoscalers {
		if _, target := s.snapshot.targetOf(s.obj); target != nil {
			holders := sets.New(recordOf(target).Holders()...)
			if situation.Within != nil {
				holders = holders.Intersection(situation.Within)
			}
			situation.Within = holders
			return situation, hasFinalizer(target)
		}
	}
	return situation, true
}
