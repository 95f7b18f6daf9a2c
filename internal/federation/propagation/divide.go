package propagation

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/federation/autoscaler"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// plan gathers what the members run and has the kind's planner divide the object.
func (s *hubSync) plan(rules placement.Rules, selection placement.Selection) plan {
	s.wakeAfter(selection.Wait)
	next := plan{record: placement.Record{Members: selection.Entries()}, adjust: map[string]func(*kinds.Object){}, lost: sets.New[string]()}
	for _, target := range selection.Targets {
		next.adjust[target.Name] = nil
		if target.Lost && s.kind.Division != kinds.Parts {
			next.lost.Insert(target.Name)
		}
	}
	switch limits, scaled := s.autoscaling(); {
	case scaled:
		s.planScaled(&next, selection, limits)
	case s.kind.Division == kinds.Replicas:
		running := s.running()
		total := kinds.Int(s.obj, "spec", "replicas")
		next.record.Members, next.record.Unplaced = rules.Replicas(s.tieKey(), total, selection, s.oldRecord, running)
		s.setReplicas(&next, total, running)
	case s.kind.Division == kinds.Budget:
		s.planBudget(&next, selection)
	case s.kind.Division == kinds.Parts:
		s.planJob(&next, rules, selection)
	}
	maps.DeleteFunc(next.record.Members, func(name string, e placement.Entry) bool {
		_, kept := next.adjust[name]
		return e.Leaving && !kept && s.deliveries.get(s.key, name).gone
	})
	return next
}

// tieKey decides which member gets an odd replica.
func (s *hubSync) tieKey() string { return s.key.Namespace + "/" + s.key.Name }

// setReplicas gives each member its planned replicas, and those that it has to keep until others have taken over.
func (s *hubSync) setReplicas(next *plan, total int64, running map[string]placement.Running) {
	targets := map[string]int64{}
	for name, e := range next.record.Members {
		targets[name] = e.Replicas
	}
	for name, replicas := range placement.Retain(total, targets, running) {
		if replicas > 0 || !next.record.Members[name].Leaving {
			next.adjust[name] = func(c *kinds.Object) { kinds.SetSpec(c, "replicas", replicas) }
		}
	}
}

// autoscaling returns the record of the federated autoscaler that scales the object, if one does.
func (s *hubSync) autoscaling() (placement.Record, bool) {
	// As in one cluster, scaling to 0 switches the autoscaler off.
	if kinds.Int(s.obj, "spec", "replicas") == 0 {
		return placement.Record{}, false
	}
	for _, hpa := range s.snapshot.autoscalersOf(s.obj) {
		if record := recordOf(hpa); len(record.Members) > 0 && hpa.GetDeletionTimestamp() == nil {
			return record, true
		}
	}
	return placement.Record{}, false
}

// planScaled lets the members that have an autoscaler keep their own replicas, and empties the others.
func (s *hubSync) planScaled(next *plan, selection placement.Selection, limits placement.Record) {
	running := s.running()
	allKnown := true
	next.scaled = sets.New[string]()
	var total int64
	for _, target := range selection.Targets {
		state, known := running[target.Name]
		_, lost := target.Member(s.oldRecord, state, known)
		entry := placement.Entry{Lost: lost}
		if limit := limits.Members[target.Name]; limit.Replicas > 0 && !lost {
			if !known {
				state.Replicas = s.oldRecord.Members[target.Name].Replicas
				allKnown = false
			}
			// An autoscaler does not start a workload that is at 0.
			entry.Replicas = cmp.Or(state.Replicas, limit.Min)
			next.scaled.Insert(target.Name)
		}
		next.record.Members[target.Name] = entry
		total += entry.Replicas
	}
	// The hub's spec follows the sum, as under any autoscaler, or its rollout would never count as complete.
	if allKnown {
		next.total = total
	}
	// While no member has an autoscaler yet, each keeps the replicas that it has.
	if total == 0 {
		for _, target := range selection.Targets {
			next.record.Members[target.Name] = placement.Entry{Replicas: s.oldRecord.Members[target.Name].Replicas, Lost: next.record.Members[target.Name].Lost}
			total += s.oldRecord.Members[target.Name].Replicas
		}
	}
	s.setReplicas(next, total, running)
}

// planBudget divides an autoscaler's limits.
func (s *hubSync) planBudget(next *plan, selection placement.Selection) {
	budget := autoscaler.Budget{
		Key: s.tieKey(), Min: kinds.Int(s.obj, "spec", "minReplicas"), Max: kinds.Int(s.obj, "spec", "maxReplicas"),
		Selection: selection, Old: s.oldRecord, Scalers: map[string]autoscaler.Scaler{}, Now: s.now, Window: s.AutoscalerWindow,
	}
	for name, seen := range s.observed {
		if seen.err == nil {
			budget.Scalers[name] = kinds.ScalerOf(seen.copy)
		}
	}
	entries, wait := autoscaler.Split(budget)
	s.wakeAfter(wait)
	next.record.Members = entries
	for _, target := range selection.Targets {
		e := entries[target.Name]
		if e.Replicas > 0 {
			next.adjust[target.Name] = func(c *kinds.Object) {
				kinds.SetSpec(c, "minReplicas", e.Min)
				kinds.SetSpec(c, "maxReplicas", e.Replicas)
			}
			continue
		}
		delete(next.adjust, target.Name)
		if _, recorded := s.oldRecord.Members[target.Name]; !recorded {
			delete(entries, target.Name)
		} else if !e.Lost {
			entries[target.Name] = placement.Entry{Leaving: true}
		}
	}
}
