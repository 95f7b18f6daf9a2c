package propagation

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// leftover is a copy of an earlier object of the name. If it was orphaned, the new object takes it back with its replicas
// and its status. But a watch may still show a copy that was deleted, so a leftover counts only once a live read has found it.
type leftover struct {
	uid     types.UID
	noticed time.Time
	// exists is the result of the live read, once checked is set.
	checked, exists bool
	// spent marks an earlier run of a hook. That is deleted, since the new one must run.
	spent bool
}

// hideLeftovers takes those that no live read has found out of the observations. It asks for the reads that are
// still to be made, and returns how long to wait for them.
func (s *hubSync) hideLeftovers() (wait time.Duration) {
	for name, seen := range s.observed {
		if seen.copy == nil || s.hasCopy(name) {
			continue
		}
		spent := s.kind.Division == kinds.Parts && kinds.IsHook(s.obj) && !s.revisions.Newer(name, seen.copy)
		l := s.deliveries.update(s.key, name, func(d *delivery) {
			if d.leftover.uid != seen.copy.GetUID() {
				d.leftover = leftover{uid: seen.copy.GetUID(), noticed: s.now, spent: spent}
			}
		}).leftover
		switch {
		case !l.checked:
			s.env.Wake(memberKey(s.key, name))
			s.observed[name] = observation{memberCluster: seen.memberCluster, err: errConnecting}
			wait = max(wait, l.noticed.Add(reportDelay).Sub(s.now))
		case !l.exists:
			s.observed[name] = observation{memberCluster: seen.memberCluster}
		}
	}
	return wait
}

// checkLeftover makes the live read, if hideLeftovers has asked for one.
func (s memberSync) checkLeftover(ctx context.Context, l leftover) error {
	if l.uid == "" || l.checked {
		return nil
	}
	obj, ours, err := s.read(ctx)
	if err != nil {
		return err
	}
	exists := ours && obj.GetUID() == l.uid && obj.GetDeletionTimestamp() == nil
	if exists && l.spent {
		if _, err := s.remove(ctx); err != nil {
			return err
		}
		exists = false
	}
	s.update(func(d *delivery) {
		if d.leftover == l {
			d.leftover.checked = true
			d.leftover.exists = exists
		}
	})
	s.env.Wake(s.key)
	return nil
}
