package claim

import (
	"context"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// sighting is a Lease, and when this process first saw that version of it. Expiry is judged on this
// process's clock alone, so clocks need not agree.
type sighting struct {
	lease *coordinationv1.Lease
	at    time.Time
}

func (s sighting) expiresIn() time.Duration { return durationOf(s.lease) - time.Since(s.at) }

// roster follows some Leases of one namespace.
type roster struct {
	store *cache.Store
	// changed tells of anything but a plain renewal, and renewed of every change.
	changed, renewed signal.Change

	mu      sync.Mutex
	leases  map[string]sighting
	members map[string]Member // by Lease name; replaced, never changed
}

func newRoster(ctx context.Context, store *cache.Store) *roster {
	r := &roster{store: store, leases: map[string]sighting{}, members: map[string]Member{}}
	store.Subscribe(ctx, func(oldObj, currentObj kind.Object, _ bool) {
		old, _ := oldObj.(*coordinationv1.Lease)
		current, _ := currentObj.(*coordinationv1.Lease)
		if r.note(old, current) {
			r.changed.Notify()
		}
		r.renewed.Notify()
	})
	return r
}

// note takes in a change, and reports whether it was more than a renewal.
func (r *roster) note(old, current *coordinationv1.Lease) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if current == nil {
		delete(r.leases, old.Name)
		r.members = maps.Clone(r.members)
		delete(r.members, old.Name)
		return true
	}
	r.leases[current.Name] = sighting{current, time.Now()}
	if old != nil && holderOf(old) == holderOf(current) && maps.Equal(old.Annotations, current.Annotations) {
		return false
	}
	r.members = maps.Clone(r.members)
	if m, ok := ReadMember(current); ok {
		r.members[current.Name] = m
	} else {
		delete(r.members, current.Name)
	}
	return true
}

// look returns one Lease and the members, as of one moment: a holder that a claim names is
// missing from them only if it has really gone.
func (r *roster) look(name string) (sighting, members) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leases[name], r.members
}

type members map[string]Member

func (ms members) has(identity string) bool {
	for _, m := range ms {
		if m.Identity == identity {
			return true
		}
	}
	return false
}

func (ms members) readyFor(controller string) []Member {
	var ready []Member
	for _, m := range ms {
		if m.readyFor(controller) {
			ready = append(ready, m)
		}
	}
	return ready
}
