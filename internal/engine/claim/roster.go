package claim

import (
	"context"
	"maps"
	"slices"
	"strings"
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

	mu     sync.Mutex
	leases map[string]sighting
	scene  scene
	// surveyed follows the first list, and departed is when a member or a Lease last went.
	surveyed, departed time.Time
}

func newRoster(ctx context.Context, store *cache.Store) *roster {
	r := &roster{store: store, leases: map[string]sighting{}}
	store.Subscribe(ctx, func(oldObj, currentObj kind.Object, _ bool) {
		old, _ := oldObj.(*coordinationv1.Lease)
		current, _ := currentObj.(*coordinationv1.Lease)
		if r.note(old, current, cache.NewView[*coordinationv1.Lease](store).All) {
			r.changed.Notify()
		}
		r.renewed.Notify()
	})
	return r
}

// note takes in a change, and reports whether it was more than a renewal.
func (r *roster) note(old, current *coordinationv1.Lease, all func() []*coordinationv1.Lease) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if current == nil {
		delete(r.leases, old.Name)
	} else {
		r.leases[current.Name] = sighting{current, time.Now()}
	}
	if old != nil && current != nil && !strings.HasPrefix(current.Name, claimPrefix) &&
		holderOf(old) == holderOf(current) && maps.Equal(old.Annotations, current.Annotations) {
		return false
	}
	// The changes that a new list brings are told in no order, so a claim may come before its holder's Lease.
	// The store has them all already.
	before := r.scene.members
	r.scene = readScene(all())
	if current == nil || len(before.where(func(m Member) bool { return !r.scene.members.has(m.Identity) })) > 0 {
		r.departed = time.Now()
	}
	return true
}

// look returns one Lease, which is nil if there is none.
func (r *roster) look(name string) sighting {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leases[name]
}

// processes returns the process Leases that are held.
func (r *roster) processes() []sighting {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(r.leases)), func(s sighting) bool {
		return !strings.HasPrefix(s.lease.Name, processPrefix) || holderOf(s.lease) == ""
	})
}

func (r *roster) latest() scene {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.scene
}
