package claim

import (
	"cmp"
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
	return readSnapshot(leases, nil).missing
}

func (s snapshot) findMissing() map[string][]Missing {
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
func (s snapshot) duties(lease string) []string {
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

// covers reports whether some member can run the controller, and so has its ranges or is about to get them.
// A dormant controller counts, since the incumbent could not run it either.
func (s snapshot) covers(controller string) (fault string, covered bool) {
	for _, identity := range s.members.where(func(m Member) bool { return m.has(controller) }) {
		reason := s.members[identity].Unable[controller]
		if reason == "" {
			return "", true
		}
		fault = cmp.Or(fault, reason)
	}
	return fault, false
}

// unready returns the duties that no member is ready for.
func (s snapshot) unready(lease string) []string {
	return slices.DeleteFunc(s.duties(lease), func(controller string) bool {
		return s.members.any(func(m Member) bool { return m.readyFor(controller) || slices.Contains(m.Dormant, controller) })
	})
}

// widen returns exact duties with the controllers added that slices have under the same Lease. The command line that the
// duties follow from may have left those out only because a slice runs them.
func (s snapshot) widen(lease string, duties Duties) Duties {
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

func namesOf(missing []Missing) []string {
	var names []string
	for _, m := range missing {
		names = append(names, m.Controller)
	}
	return names
}
