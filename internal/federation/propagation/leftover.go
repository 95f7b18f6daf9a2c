package propagation

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// leftover is a copy of an earlier object of the name. If it was orphaned, the new object takes it back with its replicas
// and its status. But a watch may still show one that was deleted, so it counts only once a read has found it.
type leftover struct {
	uid          types.UID
	noticed      time.Time
	read, stands bool
}

// doubtLeftovers hides those that no read has found, and returns how long to wait for the reads that it has asked for.
func (p *pass) doubtLeftovers() (wait time.Duration) {
	for name, seen := range p.seen {
		if seen.copy == nil || p.stray(name) {
			continue
		}
		l := p.desk.update(p.key, name, func(e *errand) {
			if e.leftover.uid != seen.copy.GetUID() {
				e.leftover = leftover{uid: seen.copy.GetUID(), noticed: p.now}
			}
		}).leftover
		switch {
		case !l.read:
			p.env.Wake(memberKey(p.key, name))
			p.seen[name], wait = sighting{site: seen.site, err: errConnecting}, max(wait, l.noticed.Add(patience).Sub(p.now))
		case !l.stands:
			p.seen[name] = sighting{site: seen.site}
		}
	}
	return wait
}

// readLeftover answers the hub's doubt, if it has one.
func (d delivery) readLeftover(ctx context.Context, l leftover) error {
	if l.uid == "" || l.read {
		return nil
	}
	obj, ours, err := d.read(ctx)
	if err != nil {
		return err
	}
	d.desk.update(d.key, d.site.Name, func(e *errand) {
		if e.leftover == l {
			e.leftover.read, e.leftover.stands = true, ours && obj.GetUID() == l.uid && obj.GetDeletionTimestamp() == nil
		}
	})
	d.env.Wake(d.key)
	return nil
}
