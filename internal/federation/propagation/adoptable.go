package propagation

import (
	"context"
	"time"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// adoptable is what a member runs under the name of a workload that may adopt. No watch shows that before it is a copy,
// so it is read live, and the first plan begins from its replicas.
type adoptable struct {
	asked time.Time
	read  bool
	// obj is nil if the member has none.
	obj *kinds.Object
}

// awaitAdoptable asks for the reads in the members that are new to the workload, and returns how long to wait for them.
func (s *hubSync) awaitAdoptable(selection placement.Selection) (wait time.Duration) {
	if !s.kind.Serves() {
		return 0
	}
	unseen := map[string]bool{}
	for _, target := range selection.Targets {
		unseen[target.Name] = s.observed[target.Name].copy == nil && s.adopts()
	}
	for name, seen := range s.observed {
		a := s.deliveries.update(s.key, name, func(d *delivery) {
			switch {
			case !unseen[name]:
				d.adoptable = adoptable{}
			case d.adoptable.asked.IsZero() && !s.oldRecord.Holds(name):
				d.adoptable.asked = s.now
			}
		}).adoptable
		if !a.asked.IsZero() && !a.read && seen.Ready {
			s.env.Wake(memberKey(s.key, name))
			wait = max(wait, a.asked.Add(reportDelay).Sub(s.now))
		}
	}
	return wait
}

// readAdoptable makes the read, if awaitAdoptable has asked for one.
func (s memberSync) readAdoptable(ctx context.Context, a adoptable) error {
	if a.asked.IsZero() || a.read {
		return nil
	}
	obj, _, err := s.read(ctx)
	if err != nil {
		return err
	}
	if obj != nil && obj.GetDeletionTimestamp() != nil {
		obj = nil
	}
	s.update(func(d *delivery) {
		if d.adoptable == a {
			d.adoptable = adoptable{asked: a.asked, read: true, obj: obj}
		}
	})
	s.env.Wake(s.key)
	return nil
}
