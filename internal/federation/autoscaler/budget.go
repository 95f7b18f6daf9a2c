// Package autoscaler splits the minimum and maximum of the hub's autoscaler between those of the members. It is pure.
package autoscaler

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// Scaler is a member's autoscaler as last seen.
type Scaler struct {
	Min, Max, Current, Desired int64
	LastScale                  time.Time
	// WithinLimits means that its condition ScalingLimited is False.
	WithinLimits bool
}

// Budget is what there is to split, and between whom.
type Budget struct {
	Key       string
	Min, Max  int64
	Selection placement.Selection
	Old       placement.Record
	// Scalers has the members that can be seen, with a zero value where there is no autoscaler.
	Scalers map[string]Scaler
	Now     time.Time
	// Window is how long a member neither gives nor takes after it has scaled or traded.
	Window time.Duration
}

// Split returns each member's limits, and when time alone may change them. A member with no maximum gets no autoscaler.
func Split(b Budget) (entries map[string]placement.Entry, wait time.Duration) {
	entries = b.Selection.Entries()
	maxes := placement.Request{Key: b.Key, Total: b.Max}
	for _, target := range b.Selection.Targets {
		scaler, known := b.Scalers[target.Name]
		m, lost := target.Member(b.Old, placement.Running{Replicas: scaler.Max}, known)
		if m.Weight > 0 {
			m.Min = max(m.Min, 1)
		}
		maxes.Members = append(maxes.Members, m)
		entries[target.Name] = placement.Entry{Lost: lost, Traded: b.Old.Members[target.Name].Traded}
	}
	split := placement.Divide(maxes).Replicas

	// An autoscaler's minimum is at least 1, so the minimums may add up to more than the budget.
	mins := placement.Request{Key: b.Key}
	for _, m := range maxes.Members {
		if split[m.Name] > 0 {
			share := placement.Share{Min: max(1, min(m.Min, split[m.Name])), Max: split[m.Name], Weight: m.Weight}
			mins.Members = append(mins.Members, placement.Member{
				Name: m.Name, Share: share, Current: b.Old.Members[m.Name].Min, Capacity: placement.Unbounded, Returning: m.Returning,
			})
			mins.Total += share.Min
		}
	}
	mins.Total = max(mins.Total, b.Min)
	floors := placement.Divide(mins).Replicas

	var traders []*trader
	for _, target := range b.Selection.Targets {
		e := entries[target.Name]
		e.Replicas = split[target.Name]
		e.Min = floors[target.Name]
		entries[target.Name] = e
		// Only a member that runs with the limits that it was given can say whether they suit it.
		s := b.Scalers[target.Name]
		if target.Closed || e.Replicas == 0 || s.Max != e.Replicas || s.Min != e.Min {
			continue
		}
		if left := max(s.LastScale.Sub(b.Now), e.Traded.Sub(b.Now)) + b.Window; left > 0 {
			wait = min(cmp.Or(wait, left), left)
		} else {
			traders = append(traders, &trader{name: target.Name, share: target.Share, Scaler: s})
		}
	}
	trade(traders, (*trader).asksMax, (*trader).offersMax, func(t *trader, n int64) { t.Max += n })
	trade(traders, (*trader).takesMin, (*trader).offersMin, func(t *trader, n int64) { t.Min += n })
	for _, t := range traders {
		if t.traded {
			entries[t.name] = placement.Entry{Replicas: t.Max, Min: t.Min, Traded: b.Now.UTC().Truncate(time.Second)}
		}
	}
	return entries, wait
}

// Whole gives every member that is not lost all of the limits.
func Whole(b Budget) map[string]placement.Entry {
	entries := b.Selection.Entries()
	for _, target := range b.Selection.Targets {
		entries[target.Name] = placement.Entry{Min: b.Min, Replicas: b.Max}
		if target.Lost {
			entries[target.Name] = placement.Entry{Lost: true}
		}
	}
	return entries
}

// Limits returns what a member's autoscaler is set to, given its part of the budget and its target's record. While replicas
// move between members, the minimum makes it start those that come, and the maximum lets it keep those that have yet to go.
func Limits(member string, part placement.Entry, target placement.Record) (low, high int64) {
	runs := target.Members[member]
	low, high = part.Min, max(part.Replicas, runs.Replicas+runs.Surplus)
	if target.Moving() {
		low = max(low, runs.Replicas)
	}
	return low, high
}

// trader is a member that may give or take a replica of its limits now.
type trader struct {
	name  string
	share placement.Share
	Scaler
	traded bool
}

func (t *trader) neverScaled() bool { return t.LastScale.IsZero() && t.Desired == 0 }

func (t *trader) steadyAt(n int64) bool { return t.Desired == n && t.Current == n }

func (t *trader) asksMax() bool { return t.steadyAt(t.Max) && !t.WithinLimits && t.Max < t.share.Max }

func (t *trader) offersMax() bool {
	shrinking := t.Desired < t.Current
	steadyBelowMax := t.Desired == t.Current && t.Current < t.Max
	return t.Max > t.Min && (t.neverScaled() || shrinking || steadyBelowMax)
}

func (t *trader) offersMin() bool {
	heldUpByMin := t.steadyAt(t.Min) && !t.WithinLimits
	return t.Min > max(1, t.share.Min) && (t.neverScaled() || heldUpByMin)
}

func (t *trader) takesMin() bool { return t.Min < t.Max && t.Desired > t.Min }

// trade moves one replica to each taker, each from another giver. The givers with most to spare go first.
func trade(traders []*trader, takes, gives func(*trader) bool, move func(*trader, int64)) {
	var takers, givers []*trader
	for _, t := range traders {
		if takes(t) {
			takers = append(takers, t)
		} else if gives(t) {
			givers = append(givers, t)
		}
	}
	slices.SortStableFunc(givers, func(a, b *trader) int { return cmp.Compare(b.Max-b.Desired, a.Max-a.Desired) })
	for i := range min(len(takers), len(givers)) {
		move(takers[i], 1)
		move(givers[i], -1)
		takers[i].traded, givers[i].traded = true, true
	}
}
