package placement

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Autoscaler is the federated autoscaler that targets a workload.
type Autoscaler struct {
	// Record is empty until the autoscaler has been placed.
	Record
	// Max is its maximum on the hub.
	Max int64
}

// in reports whether the member has, or is to get, a copy of the autoscaler.
func (a Autoscaler) in(member string) bool {
	e := a.Members[member]
	return e.Replicas > 0 || e.Stays != ""
}

// Scaled is the plan for a workload whose replicas the members' autoscalers set.
type Scaled struct {
	Record Record
	// Members are those that have an autoscaler.
	Members sets.Set[string]
	// Total is what the hub's spec is to say, or 0 while that is not known.
	Total int64
	// RoomComing means that the autoscaler has yet to share out the part of a member that is lost or leaving.
	RoomComing bool
}

// Divided lets each member keep the replicas that it has, within its part of the autoscaler's maximum. What a member has
// beyond that, or had before it was lost, is planned in the others.
func (a Autoscaler) Divided(w Workload) Scaled {
	plan := Scaled{Record: Record{Members: w.Selection.Entries()}, Members: sets.New[string]()}
	request := Request{Key: w.Namespace}
	// Until some member has a part, none is emptied for lack of one.
	anyPart := false
	for _, target := range w.Selection.Targets {
		anyPart = anyPart || (a.Members[target.Name].Replicas > 0 && !target.Lost)
	}
	allKnown := true
	for _, target := range w.Selection.Targets {
		state, known := w.Running[target.Name]
		_, lost := target.Member(w.Old, state, known)
		plan.Record.Members[target.Name] = Entry{Lost: lost}
		part := a.Members[target.Name]
		if lost || (anyPart && part.Replicas == 0) {
			continue
		}
		if a.in(target.Name) {
			plan.Members.Insert(target.Name)
		}
		planned := w.Old.Members[target.Name].Replicas
		room := cmp.Or(part.Replicas, Unbounded)
		// An autoscaler does not start a workload that is at 0.
		replicas := min(cmp.Or(state.Replicas, part.Min), room)
		if !known {
			replicas = cmp.Or(planned, part.Min)
			allKnown = false
		}
		if target.Closed {
			room = replicas
		}
		share := Share{Min: replicas, Max: max(room, replicas), Weight: 1}
		request.Members = append(request.Members, Member{Name: target.Name, Share: share, Current: planned, Capacity: Unbounded})
		request.Total += replicas
		plan.Record.Members[target.Name] = Entry{Replicas: replicas}
	}
	switch {
	case len(request.Members) == 0:
		request.Total = w.present()
	case w.exceeds(plan.Record):
		request.Total = max(request.Total, min(w.planned(), a.Max))
	}
	d := Divide(request)
	for name, replicas := range d.Replicas {
		plan.Record.Members[name] = Entry{Replicas: replicas}
	}
	plan.Record.Unplaced = d.Unplaced
	plan.Record.HandOver(request.Total, w.Old, w.Running)
	if allKnown {
		plan.Total = request.Total
	}
	for name, e := range plan.Record.Members {
		givenUp := e.Lost || e.Leaving
		plan.RoomComing = plan.RoomComing || (givenUp && a.Members[name].Replicas > 0 && len(request.Members) > 0)
	}
	for name, e := range plan.Record.Members {
		if plan.RoomComing && e.Stays == NowhereToGo {
			e.Stays = AwaitsReplacement
			plan.Record.Members[name] = e
		}
	}
	return plan
}

// exceeds reports whether some member has more replicas than the record gives it.
func (w Workload) exceeds(record Record) bool {
	for name, e := range record.Members {
		if w.presentIn(name) > e.Replicas {
			return true
		}
	}
	return false
}

// presentIn returns the replicas that a member has or, if it cannot be seen, last had.
func (w Workload) presentIn(member string) int64 {
	if state, known := w.Running[member]; known {
		return state.Replicas
	}
	return w.Old.Members[member].Replicas + w.Old.Members[member].Surplus
}

func (w Workload) present() (total int64) {
	for name := range w.Selection.Entries() {
		total += w.presentIn(name)
	}
	return total
}

// planned returns the total of the last plan or, if there has been none, of what runs.
func (w Workload) planned() int64 {
	if len(w.Old.Members) == 0 {
		return w.present()
	}
	return w.Old.planned() + w.Old.Unplaced
}

// Each lets every member keep the replicas that it has. A new one starts with the hub's. The hub's spec follows the
// member with the most, so that none is scaled down if the autoscaler goes.
func (a Autoscaler) Each(w Workload) Scaled {
	plan := Scaled{Record: Record{Members: w.Selection.Entries(), Each: true}, Members: sets.New[string]()}
	allKnown := true
	for _, target := range w.Selection.Targets {
		if target.Lost {
			plan.Record.Members[target.Name] = Entry{Lost: true}
			continue
		}
		if a.in(target.Name) {
			plan.Members.Insert(target.Name)
		}
		_, known := w.Running[target.Name]
		allKnown = allKnown && known
		replicas := cmp.Or(w.presentIn(target.Name), min(max(w.Total, a.Members[target.Name].Min), a.Max))
		plan.Record.Members[target.Name] = Entry{Replicas: replicas}
		plan.Total = max(plan.Total, replicas)
	}
	if !allKnown {
		plan.Total = 0
	}
	return plan
}
