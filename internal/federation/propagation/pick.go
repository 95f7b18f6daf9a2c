package propagation

import (
	"context"
	"fmt"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// settlePicks brings the stored picks up to date, if the object's rules pick. It reports whether the object can be planned.
// New picks are stored before any plan follows them, and the write fails if another sync has picked first.
func (s *hubSync) settlePicks(ctx context.Context, inItself bool) (settled bool, _ error) {
	// The Namespace is read before the rules are, so that a write conflicts unless they have its latest picks.
	home, inNamespace := s.namespaces.Get("", s.homeOf(s.kind, s.obj))
	rules, err := s.placementRules(inItself)
	if err != nil || (!rules.Picking() && rules.Picks().Policy == nil) {
		return true, nil //nolint:nilerr // place reports rules that cannot be read.
	}
	rules.IgnoreTaints = false // A Namespace picks for its contents.
	for _, m := range s.snapshot.members {
		if wait := m.noticed.Add(firstProbeWait).Sub(s.now); !m.probed && wait > 0 {
			s.wakeAfter(wait)
			return false, nil
		}
	}
	holderKey, holder := s.key, kind.Object(s.obj)
	if inNamespace {
		holderKey, holder = loop.Key{Kind: kinds.Namespaces, Name: home.GetName()}, home
	}
	picks, wait := rules.Picks().Following(s.snapshot.clusters, s.now, s.FailoverAfter)
	s.wakeAfter(wait)
	var deleted bool
	if picks.Policy, deleted = s.findPolicy().Keep(holder); deleted {
		s.warn(reasonInvalid, "the PlacementPolicy %s has been deleted, and holds as it last was; create it again, or name another", picks.Policy.Name)
	}
	missing, open := rules.WithPicks(picks).Vacancies(s.snapshot.clusters)
	free, measured := s.freeIn(holderKey, open, missing)
	if !measured {
		return false, nil
	}
	picks = picks.With(missing, open, free, holderKey.Name)
	if picks.String() == rules.Picks().String() {
		if missing > 0 {
			s.warn(reasonUnplaced, "its policy picks %d more members than are selected and ready", missing)
		}
		return true, nil
	}
	s.capacities.asked.Delete(holderKey)
	if inNamespace {
		return false, s.annotateNamespace(ctx, home, placement.PicksAnnotation, picks.String())
	}
	s.obj, err = s.edit(ctx, func(obj *kinds.Object) {
		obj.SetAnnotations(withEntry(obj.GetAnnotations(), placement.PicksAnnotation, picks.String()))
	})
	if err != nil {
		return false, fmt.Errorf("record the picks: %w", err)
	}
	s.env.Wake(s.key)
	return false, nil
}
