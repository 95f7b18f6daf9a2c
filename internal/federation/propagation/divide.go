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
func (p *pass) plan(rules placement.Rules, s placement.Selection) plan {
	p.wakeAfter(s.Wait)
	next := plan{record: placement.Record{Members: s.Entries()}, shapes: map[string]func(*kinds.Object){}, lost: sets.New[string]()}
	for _, seat := range s.Seats {
		if next.shapes[seat.Name] = nil; seat.Lost && p.kind.Division != kinds.Parts {
			next.lost.Insert(seat.Name)
		}
	}
	switch limits, scaled := p.autoscaling(); {
	case scaled:
		p.planScaled(&next, s, limits)
	case p.kind.Division == kinds.Replicas:
		running := p.running()
		total := kinds.Int(p.obj, "spec", "replicas")
		next.record.Members, next.record.Unplaced = rules.Replicas(p.tieKey(), total, s, p.old, running)
		p.shapeReplicas(&next, total, running)
	case p.kind.Division == kinds.Budget:
		p.planBudget(&next, s)
	case p.kind.Division == kinds.Parts:
		p.planJob(&next, rules, s)
	}
	maps.DeleteFunc(next.record.Members, func(name string, e placement.Entry) bool {
		_, kept := next.shapes[name]
		return e.Leaving && !kept && p.desk.errand(p.key, name).gone
	})
	return next
}

func (p *pass) tieKey() string { return p.key.Namespace + "/" + p.key.Name }

// running returns the state of the workload in each member that can be seen.
func (p *pass) running() map[string]placement.Running {
	running := map[string]placement.Running{}
	for name, seen := range p.seen {
		if seen.err != nil {
			continue
		}
		r := placement.Running{Replicas: kinds.Int(seen.copy, "spec", "replicas"), Available: kinds.Int(seen.copy, "status", "availableReplicas")}
		if r.Available < r.Replicas {
			stuck, wait := seen.link.stuck(seen.copy, p.now.Add(-p.UnschedulableAfter))
			if p.wakeAfter(wait); stuck > 0 {
				// Pods and copies come by different watches. What is available has room, whichever is ahead.
				r.Capacity = new(max(max(r.Replicas, kinds.Int(seen.copy, "status", "replicas"))-stuck, r.Available))
			}
		}
		running[name] = r
	}
	return running
}

// shapeReplicas gives each member its planned replicas, and those that it has to keep until others have taken over.
func (p *pass) shapeReplicas(next *plan, total int64, running map[string]placement.Running) {
	targets := map[string]int64{}
	for name, e := range next.record.Members {
		targets[name] = e.Replicas
	}
	for name, replicas := range placement.Retain(total, targets, running) {
		if replicas > 0 || !next.record.Members[name].Leaving {
			next.shapes[name] = func(c *kinds.Object) { kinds.SetSpec(c, "replicas", replicas) }
		}
	}
}

// autoscaling returns the record of the federated autoscaler that scales the object, if one does.
func (p *pass) autoscaling() (placement.Record, bool) {
	// As in one cluster, scaling to 0 switches the autoscaler off.
	if kinds.Int(p.obj, "spec", "replicas") == 0 {
		return placement.Record{}, false
	}
	for _, hpa := range p.world.autoscalersOf(p.obj) {
		if record := recordOf(hpa); len(record.Members) > 0 && hpa.GetDeletionTimestamp() == nil {
			return record, true
		}
	}
	return placement.Record{}, false
}

// planScaled lets the members that have an autoscaler keep their own replicas, and empties the others.
func (p *pass) planScaled(next *plan, s placement.Selection, limits placement.Record) {
	running, complete := p.running(), true
	next.scaled = sets.New[string]()
	var total int64
	for _, seat := range s.Seats {
		state, known := running[seat.Name]
		_, lost := seat.Member(p.old, state, known)
		entry := placement.Entry{Lost: lost}
		if limit := limits.Members[seat.Name]; limit.Replicas > 0 && !lost {
			if !known {
				state.Replicas, complete = p.old.Members[seat.Name].Replicas, false
			}
			// An autoscaler does not start a workload that is at 0.
			entry.Replicas = cmp.Or(state.Replicas, limit.Min)
			next.scaled.Insert(seat.Name)
		}
		next.record.Members[seat.Name] = entry
		total += entry.Replicas
	}
	// The hub's spec follows the sum, as under any autoscaler, or its rollout would never count as complete.
	if complete {
		next.total = total
	}
	// A member that waits for an autoscaler of its own has nowhere to hand its replicas to.
	if total == 0 {
		for _, seat := range s.Seats {
			next.record.Members[seat.Name] = placement.Entry{Replicas: p.old.Members[seat.Name].Replicas, Lost: next.record.Members[seat.Name].Lost}
			total += p.old.Members[seat.Name].Replicas
		}
	}
	p.shapeReplicas(next, total, running)
}

func (p *pass) planBudget(next *plan, s placement.Selection) {
	budget := autoscaler.Budget{
		Key: p.tieKey(), Min: kinds.Int(p.obj, "spec", "minReplicas"), Max: kinds.Int(p.obj, "spec", "maxReplicas"),
		Selection: s, Old: p.old, Scalers: map[string]autoscaler.Scaler{}, Now: p.now, Window: p.AutoscalerWindow,
	}
	for name, seen := range p.seen {
		if seen.err == nil {
			budget.Scalers[name] = kinds.ScalerOf(seen.copy)
		}
	}
	entries, wait := autoscaler.Split(budget)
	p.wakeAfter(wait)
	next.record.Members = entries
	for _, seat := range s.Seats {
		e := entries[seat.Name]
		if e.Replicas > 0 {
			next.shapes[seat.Name] = func(c *kinds.Object) {
				kinds.SetSpec(c, "minReplicas", e.Min)
				kinds.SetSpec(c, "maxReplicas", e.Replicas)
			}
			continue
		}
		delete(next.shapes, seat.Name)
		if _, recorded := p.old.Members[seat.Name]; !recorded {
			delete(entries, seat.Name)
		} else if !e.Lost {
			entries[seat.Name] = placement.Entry{Leaving: true}
		}
	}
}

func (p *pass) planJob(next *plan, rules placement.Rules, s placement.Selection) {
	job := kinds.JobOf(p.obj)
	next.record = placement.Record{Members: maps.Clone(p.old.Members), Parallelism: p.old.Parallelism, Unplaced: p.old.Unplaced}
	if p.old.Parallelism == nil {
		if next.record.Members, next.record.Unplaced = rules.Job(p.tieKey(), job, s); len(next.record.Members) > 0 {
			next.record.Parallelism = &job.Parallelism
		}
	}
	// A part's end is recorded, so that it still counts when its member is away, and is not run again if it is deleted.
	for name, e := range next.record.Members {
		switch seen, joined := p.seen[name]; {
		case e.Ended != "":
		case !joined:
			e.Ended = kinds.Unjoined
		case seen.copy != nil && kinds.Ending(seen.copy) != "":
			e.Ended, e.Succeeded, e.Failed = kinds.Ending(seen.copy), kinds.Int(seen.copy, "status", "succeeded"), kinds.Int(seen.copy, "status", "failed")
		}
		next.record.Members[name] = e
	}
	clear(next.shapes)
	failing := kinds.FailedPart(next.record) != ""
	for name, parallelism := range next.record.JobParallelism(p.tieKey(), job.Parallelism) {
		e := next.record.Members[name]
		if e.Ended != "" || failing && p.seen[name].copy == nil {
			continue
		}
		next.shapes[name] = func(c *kinds.Object) {
			kinds.SetSpec(c, "parallelism", parallelism)
			if job.Completions != nil && !job.Indexed {
				kinds.SetSpec(c, "completions", e.Completions)
			}
			if failing {
				kinds.SetSpec(c, "suspend", true)
			}
		}
	}
}
