package claim

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Duties are the controllers that holding an incumbent's Lease obliges flyball to run.
type Duties struct {
	Controllers []string `json:"controllers"`
	// Exact says that they follow from the incumbent's own command line. They then outrank any member's
	// that follow from its defaults.
	Exact bool `json:"exact,omitempty"`
}

// Missing is a controller of an incumbent's that flyball does not run.
type Missing struct {
	Controller string
	// Fault says why a process that has the controller cannot run it. It is empty if no process has it.
	Fault string
}

// Reason says why the controller is not run.
func (m Missing) Reason() string {
	if m.Fault == "" {
		return "no process has it"
	}
	return m.Fault
}

// FindMissing returns the missing controllers of each incumbent's Lease that a member guards, by
// namespace/name. Every process Lease among those given counts as live.
func FindMissing(leases []*coordinationv1.Lease) map[string][]Missing {
	return readScene(leases).missing
}

func (s scene) findMissing() map[string][]Missing {
	missing := map[string][]Missing{}
	for _, m := range s.members {
		for lease := range m.Duties {
			missing[lease] = nil
		}
	}
	for lease := range missing {
		for _, controller := range s.duties(lease) {
			if fault, covered := s.covers(controller); !covered {
				missing[lease] = append(missing[lease], Missing{Controller: controller, Fault: fault})
			}
		}
	}
	return missing
}

// duties returns the controllers that the members together want run under the Lease, sorted.
func (s scene) duties(lease string) []string {
	exact, assumed, unwanted := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, m := range s.members {
		if duties := m.Duties[lease]; duties.Exact {
			exact.Insert(duties.Controllers...)
		} else {
			assumed.Insert(duties.Controllers...)
		}
		unwanted.Insert(m.Unwanted...)
	}
	if exact.Len() > 0 {
		return sets.List(exact.Difference(unwanted))
	}
	return sets.List(assumed.Difference(unwanted))
}

// covers reports whether every range of the controller is, or is about to be, with a member that can run it.
// One that is dormant counts, since the incumbent could not run it either.
func (s scene) covers(controller string) (fault string, covered bool) {
	configured := s.members.where(func(m Member) bool { return m.has(controller) })
	unable := s.members.where(func(m Member) bool { return m.has(controller) && m.Unable[controller] != "" })
	if len(unable) == 0 {
		return "", len(configured) > 0
	}
	// A range that is free may fall to a member that is unable.
	for _, holder := range s.holders(controller) {
		if !s.members[holder].readyFor(controller) || slices.Contains(unable, holder) {
			return s.members[unable[0]].Unable[controller], false
		}
	}
	return "", true
}

// unready returns the duties that no member is ready for.
func (s scene) unready(lease string) []string {
	return slices.DeleteFunc(s.duties(lease), func(controller string) bool {
		settled := s.members.where(func(m Member) bool { return m.readyFor(controller) || slices.Contains(m.Dormant, controller) })
		return len(settled) > 0
	})
}

// widen returns exact duties with the controllers added that slices have under the same Lease. The command line that the
// duties follow from may have left those out only because a slice runs them.
func (s scene) widen(lease string, duties Duties) Duties {
	if !duties.Exact {
		return duties
	}
	controllers := sets.New(duties.Controllers...)
	for _, m := range s.members {
		for _, controller := range m.Duties[lease].Controllers {
			if !m.Duties[lease].Exact && m.has(controller) {
				controllers.Insert(controller)
			}
		}
	}
	return Duties{Controllers: sets.List(controllers), Exact: true}
}

// alwaysKeeps reports whether a member guards the Lease without stating duties. Such a member is of a
// release that takes the Lease whenever it can, so there is no offering it.
func (s scene) alwaysKeeps(lease string) bool {
	for _, m := range s.members {
		if _, stated := m.Duties[lease]; !stated && slices.Contains(m.Guards, lease) {
			return true
		}
	}
	return false
}

func namesOf(missing []Missing) []string {
	var names []string
	for _, m := range missing {
		names = append(names, m.Controller)
	}
	return names
}
