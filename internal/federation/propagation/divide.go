package propagation

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/federation/autoscaler"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

func newPlan(record placement.Record, deleteData bool) plan {
	return plan{
		record: record, deleteData: deleteData, lost: sets.New[string](),
		adjust: map[string]func(*kinds.Object){}, untouched: map[string]func(*kinds.Object){},
	}
}

// plan gathers what the members run and has the kind's planner divide the object.
func (s *hubSync) plan(rules placement.Rules, selection placement.Selection) plan {
	s.wakeAfter(selection.Wait)
	next := newPlan(placement.Record{Members: selection.Entries()}, rules.DeleteData)
	for _, target := range selection.Targets {
		next.adjust[target.Name] = nil
		if target.Lost && s.kind.Division != kinds.Parts {
			next.lost.Insert(target.Name)
		}
	}
	switch scaler, scaled := s.autoscaling(); {
	case scaled:
		s.planScaled(&next, rules, selection, scaler)
	case s.kind.Division == kinds.Replicas && !rules.Each:
		next.record = rules.Divided(s.workload(selection))
		s.setReplicas(&next)
	case s.kind.Serves():
		s.planWhole(&next, rules, selection)
	case s.kind.Division == kinds.Budget:
		s.planBudget(&next, rules, selection)
	case s.kind.Division == kinds.Parts:
		s.planJob(&next, rules, selection)
	}
	return next
}

// tieKey decides which member gets an odd replica. It is the same for all of a namespace.
func (s *hubSync) tieKey() string { return s.key.Namespace }

func (s *hubSync) workload(selection placement.Selection) placement.Workload {
	return placement.Workload{
		Namespace: s.key.Namespace, Name: s.key.Name, Total: kinds.Int(s.obj, "spec", "replicas"),
		Selection: selection, Old: s.oldRecord, Running: s.dependable(),
	}
}

func replicasSetTo(n int64) func(*kinds.Object) {
	return func(c *kinds.Object) { kinds.SetSpec(c, "replicas", n) }
}

// setReplicas gives each member its planned replicas, and those that it has to keep until others have taken over.
func (s *hubSync) setReplicas(next *plan) {
	next.divided = true
	for name, e := range next.record.Members {
		switch {
		case !e.Leaving:
			next.adjust[name] = replicasSetTo(e.Replicas + e.Surplus)
		case e.Stays != "":
			next.untouched[name] = replicasSetTo(e.Surplus)
		}
	}
}

// planWhole gives every member all of a workload's pods.
func (s *hubSync) planWhole(next *plan, rules placement.Rules, selection placement.Selection) {
	next.record.Each = rules.Each
	for _, target := range selection.Targets {
		e := placement.Entry{Lost: target.Lost}
		if rules.Each && !e.Lost {
			e.Replicas = kinds.Int(s.obj, "spec", "replicas")
		}
		next.record.Members[target.Name] = e
	}
}

// autoscaling returns the federated autoscaler that scales the object, if one does.
func (s *hubSync) autoscaling() (placement.Autoscaler, bool) {
	// As in one cluster, scaling to 0 switches the autoscaler off.
	if kinds.Int(s.obj, "spec", "replicas") == 0 {
		return placement.Autoscaler{}, false
	}
	for _, hpa := range s.snapshot.autoscalersOf(s.obj) {
		record := recordOf(hpa)
		// An autoscaler is placed after its target. Meanwhile an adopted workload must not be cut to the manifest's replicas.
		coming := !hasFinalizer(hpa) && s.adopts() && s.runsSomewhere()
		if (len(record.Members) > 0 || coming) && hpa.GetDeletionTimestamp() == nil {
			return placement.Autoscaler{Record: record, Max: kinds.Int(hpa, "spec", "maxReplicas")}, true
		}
	}
	return placement.Autoscaler{}, false
}

func (s *hubSync) runsSomewhere() bool {
	for _, r := range s.dependable() {
		if r.Replicas > 0 {
			return true
		}
	}
	return false
}

// planScaled lets the members that have an autoscaler keep their own replicas.
func (s *hubSync) planScaled(next *plan, rules placement.Rules, selection placement.Selection, scaler placement.Autoscaler) {
	divide := scaler.Divided
	if rules.Each {
		divide = scaler.Each
	}
	scaled := divide(s.workload(selection))
	next.record, next.scaled = scaled.Record, scaled.Members
	// The hub's spec follows the members, as under any autoscaler, or its rollout would never count as complete.
	next.total = scaled.Total
	next.unplacedIsFine = scaled.RoomComing
	if !rules.Each {
		s.setReplicas(next)
		return
	}
	for name, e := range next.record.Members {
		if e.Replicas > 0 {
			next.adjust[name] = replicasSetTo(e.Replicas)
		}
	}
}

// planBudget divides an autoscaler's limits or, if its target is copied whole, gives them to every member.
func (s *hubSync) planBudget(next *plan, rules placement.Rules, selection placement.Selection) {
	budget := autoscaler.Budget{
		Key: s.tieKey(), Min: kinds.Int(s.obj, "spec", "minReplicas"), Max: kinds.Int(s.obj, "spec", "maxReplicas"),
		Selection: selection, Old: s.oldRecord, Scalers: map[string]autoscaler.Scaler{}, Now: s.now, Window: s.AutoscalerWindow,
	}
	workload := placement.Record{Each: rules.Each}
	if _, target := s.snapshot.targetOf(s.obj); target != nil {
		workload = recordOf(target)
	}
	if workload.Each {
		next.record.Each = true
		next.record.Members = autoscaler.Whole(budget)
		for name, e := range next.record.Members {
			if e.Replicas > 0 {
				next.adjust[name] = limitsSetTo(e.Min, e.Replicas)
			}
		}
		return
	}
	for name, seen := range s.observed {
		if seen.err == nil {
			budget.Scalers[name] = kinds.ScalerOf(seen.copy)
		}
	}
	entries, wait := autoscaler.Split(budget)
	s.wakeAfter(wait)
	next.record = placement.Record{Members: entries, Drained: selection.Drained, Shares: rules.Shares(selection)}
	for name, e := range entries {
		if e.Replicas > 0 {
			next.adjust[name] = limitsSetTo(autoscaler.Limits(name, e, workload))
			continue
		}
		delete(next.adjust, name)
		_, recorded := s.oldRecord.Members[name]
		switch {
		case !recorded && !s.copyHolders().Has(name):
			delete(entries, name)
		case !e.Lost:
			entries[name] = placement.Entry{Leaving: true}
		}
	}
}

func limitsSetTo(low, high int64) func(*kinds.Object) {
	return func(c *kinds.Object) {
		kinds.SetSpec(c, "minReplicas", low)
		kinds.SetSpec(c, "maxReplicas", high)
	}
}
