package propagation

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// reduction is a write that took replicas from a copy, or deleted it. Until the member's watch shows it, the copy seems
// to have them still. If the plan turned round meanwhile, another member would give up its replicas against those.
type reduction struct {
	// uid and generation are the copy's before the write.
	uid        types.UID
	generation int64
	replicas   int64
	deleted    bool
}

// noteReduction is called before a write that leaves the copy, which may be nil, with so many replicas.
func (s memberSync) noteReduction(have *kinds.Object, replicas int64) {
	if replicas < kinds.Int(have, "spec", "replicas") {
		s.update(func(d *delivery) {
			d.reduction = reduction{uid: have.GetUID(), generation: have.GetGeneration(), replicas: replicas}
		})
	}
}

// deleted reports whether the copy that a watch shows has been deleted.
func (d delivery) deleted(c *kinds.Object) bool {
	return c.GetDeletionTimestamp() != nil || (d.reduction.deleted && d.reduction.uid == c.GetUID())
}

// replicasLeft returns the copy's replicas after the writes that have been sent, or may be at any moment.
func (d delivery) replicasLeft(c *kinds.Object) int64 {
	if d.deleted(c) {
		return 0
	}
	left := kinds.Int(c, "spec", "replicas")
	if d.reduction.uid == c.GetUID() && c.GetGeneration() <= d.reduction.generation {
		left = min(left, d.reduction.replicas)
	}
	underway := d.desired != nil && d.err == nil
	switch {
	case !underway || d.desired.leavesReplicas(left):
		return left
	case d.desired.only != nil:
		if replicas, set := d.desired.only["replicas"].(int64); set {
			return min(left, replicas)
		}
		return left
	}
	return min(left, kinds.Int(d.desired.copy, "spec", "replicas"))
}

// leavesReplicas reports whether a copy that has so many replicas keeps them.
func (d *desiredState) leavesReplicas(have int64) bool {
	switch {
	case d.scaled:
		return have > 0
	case d.blind:
		return have > kinds.Int(d.copy, "spec", "replicas")
	}
	return d.departure.unseen
}

// dependable is running, with only the replicas that others may be given up against.
func (s *hubSync) dependable() map[string]placement.Running {
	running := s.running()
	for name, seen := range s.observed {
		d := s.deliveries.get(s.key, name)
		r, c := running[name], seen.copy
		switch {
		case c != nil:
			r.Replicas = d.replicasLeft(c)
			if own, scaled := s.ownScaled(name); scaled {
				r.Replicas = min(r.Replicas, own.asked) // What the member has added is not the hub's to keep or give up.
			}
		case d.adoptable.obj != nil && d.err == nil && seen.Ready:
			c = d.adoptable.obj
			r = placement.Running{Replicas: kinds.Int(c, "spec", "replicas"), Available: kinds.Int(c, "status", "availableReplicas")}
		default:
			continue
		}
		r.Unobserved = !s.kind.Pods(c).Observed
		r.Updating = kinds.OldPods(c) > 0
		running[name] = r
	}
	return running
}
