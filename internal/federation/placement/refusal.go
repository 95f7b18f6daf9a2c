package placement

import (
	"maps"

	"k8s.io/utils/ptr"
)

// Refusals are the members that have refused to create pods. Once the refused replicas have moved, nothing in the
// member shows that it is full. Without this memory they would go back and forth between two such members.
type Refusals struct {
	// Total is the workload's replicas. With other replicas each member is tried again.
	Total int64 `json:"total"`
	// Room has the pods that each member took.
	Room map[string]int64 `json:"room"`
}

// refusals returns those that hold now, or nil. One is forgotten once its member has taken more pods.
func (w Workload) refusals() *Refusals {
	room := map[string]int64{}
	for _, target := range w.Selection.Targets {
		running := w.Running[target.Name]
		if old := w.Old.Refusals; old != nil && old.Total == w.Total {
			if took, refused := old.Room[target.Name]; refused && running.Created <= took {
				room[target.Name] = took
			}
		}
		if running.Refuses {
			room[target.Name] = running.Created
		}
	}
	if len(room) == 0 {
		return nil
	}
	return &Refusals{Total: w.Total, Room: room}
}

// limit returns running with no more capacity than the members have shown to have. r may be nil.
func (r *Refusals) limit(running map[string]Running) map[string]Running {
	if r == nil {
		return running
	}
	running = maps.Clone(running)
	for name, room := range r.Room {
		if state, seen := running[name]; seen {
			state.Capacity = new(min(max(room, 0), ptr.Deref(state.Capacity, Unbounded)))
			running[name] = state
		}
	}
	return running
}
