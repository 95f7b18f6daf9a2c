package placement

import "k8s.io/utils/ptr"

// Running is a workload's copy in a member that can be seen. It is zero where there is no copy.
type Running struct {
	Replicas, Available int64
	// Capacity is nil unless some of its pods have long been unschedulable.
	Capacity *int64
	// Created counts the replicas that have a pod. Refuses means that the member has long failed to create the others.
	Created int64
	Refuses bool
	// Unobserved means that the status is of an earlier spec, and Updating that it shows pods of an earlier template.
	Unobserved, Updating bool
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
		if !known {
			m.Current = entry.Surplus
		}
	}
	m.Returning = s.Returning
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

// Workload is what the division of a workload's replicas depends on, beside the rules.
type Workload struct {
	Namespace, Name string
	Total           int64
	Selection       Selection
	Old             Record
	// Running has the members that can be seen.
	Running map[string]Running
}

// Divided returns the record of a workload whose replicas the members share. Ties are broken by namespace, so that
// an application's single pods land together.
func (r Rules) Divided(w Workload) Record {
	record := Record{Drained: w.Selection.Drained, Shares: r.Shares(w.Selection), Refusals: w.refusals()}
	w.Running = record.Refusals.limit(w.Running)
	key := w.Namespace
	if r.Rebalance {
		record.CommonTies = w.Old.CommonTies || !r.settledByName(w)
		if !record.CommonTies {
			key = w.Namespace + "/" + w.Name
		}
	}
	record.Members, record.Unplaced = r.Replicas(key, w.Total, w.Selection, w.Old, w.Running)
	record.HandOver(w.Total, w.Old, w.Running)
	return record
}

// settledByName reports whether the record is what breaking ties by the workload's name gives, as records without
// CommonTies were made. Such a workload is not rebalanced until something else changes.
func (r Rules) settledByName(w Workload) bool {
	entries, _ := r.Replicas(w.Namespace+"/"+w.Name, w.Total, w.Selection, w.Old, w.Running)
	for name, e := range entries {
		if e.Replicas != w.Old.Members[name].Replicas {
			return false
		}
	}
	return len(w.Old.Members) > 0
}
