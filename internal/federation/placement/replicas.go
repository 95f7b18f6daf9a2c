package placement

import (
	"maps"
	"slices"

	"k8s.io/utils/ptr"
)

// Running is a workload's copy in a member that can be seen. It is zero where there is no copy.
type Running struct {
	Replicas, Available int64
	// Capacity is nil unless some of its pods have long been unschedulable.
	Capacity *int64
}

// Member returns the target as input to Divide, given what the member runs, if that is known. Members
// keep what they were planned, not what is ready, so that replicas do not wander during a rollout.
func (s Target) Member(old Record, running Running, known bool) (m Member, lost bool) {
	entry := old.Members[s.Name]
	m = Member{Name: s.Name, Region: s.Region, Share: s.Share, Current: entry.Replicas, Capacity: ptr.Deref(running.Capacity, Unbounded)}
	stillLost := entry.Lost && !known
	if s.Lost || stillLost {
		return Member{Name: s.Name, Region: s.Region}, true
	}
	if entry.Lost || !old.Holds(s.Name) {
		m.Current = running.Replicas
	}
	if s.Closed {
		m.Max = min(m.Max, m.Current)
	}
	return m, false
}

// Replicas divides a workload between the selected members.
func (r Rules) Replicas(key string, total int64, s Selection, old Record, running map[string]Running) (entries map[string]Entry, unplaced int64) {
	entries = s.Entries()
	request := Request{Key: key, Total: total, Rebalance: r.Rebalance, Spread: r.Spread}
	for _, target := range s.Targets {
		state, known := running[target.Name]
		m, lost := target.Member(old, state, known)
		request.Members = append(request.Members, m)
		entries[target.Name] = Entry{Lost: lost}
	}
	d := Divide(request)
	for name, replicas := range d.Replicas {
		entries[name] = Entry{Replicas: replicas + d.Overflow[name], Lost: entries[name].Lost}
	}
	return entries, d.Unplaced
}

// Retain returns what each member is to run for now. It keeps available replicas above a member's
// target for as long as they stand in for ones that another member has yet to make available.
func Retain(total int64, targets map[string]int64, running map[string]Running) map[string]int64 {
	var planned, available int64
	for name, target := range targets {
		planned += target
		available += min(target, running[name].Replicas, running[name].Available)
	}
	lacking := max(0, min(total, planned)-available)
	result := maps.Clone(targets)
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		surplus := min(running[name].Replicas, running[name].Available) - targets[name]
		kept := min(max(0, surplus), lacking)
		result[name] += kept
		lacking -= kept
	}
	return result
}
