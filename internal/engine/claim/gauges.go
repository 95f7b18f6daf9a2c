package claim

import (
	"context"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// gauges keeps the gauges of what nobody runs. A controller that is dormant, or whose incumbent is live, needs no holder.
type gauges struct {
	*Process
	own *leaseWatch
	// incumbents follows each Lease that the process guards, by namespace/name.
	incumbents map[string]*leaseWatch
}

// count runs until ctx ends.
func (s gauges) count(ctx context.Context) {
	var unheld, missing map[string]int
	for ctx.Err() == nil {
		changed := s.own.changed.Next()
		snapshot := s.own.latest()
		for _, c := range s.Candidates {
			rangesInAll.WithLabelValues(c.Controller).Set(float64(s.rangesToHold(snapshot, c)))
		}
		counts := map[string]int{}
		for lease, controllers := range snapshot.missing {
			counts[lease] = len(controllers)
		}
		unheld = replaceSeries(rangesUnheld, unheld, snapshot.unheld(s.incumbentState))
		missing = replaceSeries(controllersMissing, missing, counts)
		// An incumbent's Lease expires with no event.
		signal.Sleep(ctx, s.Timing.Period, changed)
	}
}

func (s gauges) rangesToHold(snapshot snapshot, c *Candidate) int {
	if c.Health.Report().State == health.Dormant {
		return 0
	}
	if c.Incumbent != nil && s.incumbentState(c.Incumbent.String()) == incumbentLive {
		return 0
	}
	return len(snapshot.holders(c.Controller))
}

// incumbentState is what one process knows of another program.
type incumbentState int

const (
	incumbentAbsent incumbentState = iota
	incumbentLive
	// incumbentUnseen has its Lease in a namespace that the process does not watch.
	incumbentUnseen
)

// incumbentState judges a program by its Lease, given as namespace/name.
func (s gauges) incumbentState(lease string) incumbentState {
	namespace, name, _ := strings.Cut(lease, "/")
	leases := s.incumbents[lease]
	if namespace == s.Namespace {
		leases = s.own
	}
	if leases == nil {
		return incumbentUnseen
	}
	seen := leases.look(name)
	if standingOf(seen.lease, s.holderPrefix()) == Foreign && seen.expiresIn() > 0 {
		return incumbentLive
	}
	return incumbentAbsent
}

// unheld counts, for each wanted controller that has a claim, the ranges that need a holder and have no ready one.
func (s snapshot) unheld(stateOf func(lease string) incumbentState) map[string]int {
	counts := map[string]int{}
	for controller := range s.claims {
		counts[controller] = 0
		if s.dormant(controller) || s.leftToIncumbent(controller, stateOf) {
			continue
		}
		for _, holder := range s.holders(controller) {
			if !s.members[holder].readyFor(controller) {
				counts[controller]++
			}
		}
	}
	for _, m := range s.members {
		for _, controller := range m.Unwanted {
			delete(counts, controller)
		}
	}
	return counts
}

// dormant reports whether members have the controller, and each finds that the cluster does not serve its API.
func (s snapshot) dormant(controller string) bool {
	configured := s.members.any(func(m Member) bool { return m.has(controller) })
	served := s.members.any(func(m Member) bool { return m.serves(controller) })
	return configured && !served
}

// leftToIncumbent reports whether another program does the work of a controller that has a claim.
// If its Lease cannot be seen from here, a member that guards it is left to tell.
func (s snapshot) leftToIncumbent(controller string, stateOf func(lease string) incumbentState) bool {
	lease := s.incumbentOf(controller)
	if lease == "" {
		return false
	}
	state := stateOf(lease)
	if state == incumbentUnseen {
		return s.members.any(func(m Member) bool { return slices.Contains(m.Guards, lease) })
	}
	return state == incumbentLive
}

// incumbentOf returns the Lease that a controller with a claim stands behind, or "". A member that waits
// for that Lease has not written the claim, so its word comes first.
func (s snapshot) incumbentOf(controller string) string {
	for _, identity := range s.members.where(func(m Member) bool { return m.has(controller) }) {
		for lease, duties := range s.members[identity].Duties {
			if slices.Contains(duties.Controllers, controller) {
				return lease
			}
		}
	}
	return s.claims[controller].Annotations[behindAnnotation]
}
