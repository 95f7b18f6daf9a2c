package kit

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Expectations remember the creates and deletes that an owner has asked for and its informer has yet to
// show, so that it does not count from a stale cache and act twice. Owners go by any key, such as
// "namespace/name". The zero value is ready for concurrent use.
type Expectations struct {
	// Expiry is how long after the last Expect an owner counts as satisfied whatever has been seen. 0 means
	// never: that rules out duplicates under a lagging watch, but an event that a relist skips then holds
	// the owner until Forget. Set it before first use.
	Expiry time.Duration

	mu      sync.Mutex
	pending map[string]*pending
}

type pending struct {
	creates int
	deletes sets.Set[types.UID]
	since   time.Time
}

// Expect records, before the requests are sent, a number of creates and the deletes of some objects.
// It replaces what the owner expected before.
func (e *Expectations) Expect(owner string, creates int, deletes ...types.UID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pending == nil {
		e.pending = map[string]*pending{}
	}
	e.pending[owner] = &pending{creates: creates, deletes: sets.New(deletes...), since: time.Now()}
}

// Created counts off one create: the informer has shown it, or it failed or was never sent.
func (e *Expectations) Created(owner string) {
	e.observe(owner, func(p *pending) { p.creates-- })
}

// Deleted counts off the object's delete: the informer has shown it gone or terminating, or the request
// failed. Calling it again for the same object does no harm.
func (e *Expectations) Deleted(owner string, uid types.UID) {
	e.observe(owner, func(p *pending) { p.deletes.Delete(uid) })
}

func (e *Expectations) observe(owner string, change func(*pending)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p := e.pending[owner]; p != nil {
		change(p)
	}
}

// Satisfied reports whether the owner may count from its cache again. Ask before reading the cache.
func (e *Expectations) Satisfied(owner string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := e.pending[owner]
	if p == nil {
		return true
	}
	allSeen := p.creates <= 0 && len(p.deletes) == 0
	expired := e.Expiry > 0 && time.Since(p.since) >= e.Expiry
	return allSeen || expired
}

// Forget drops what an owner expects. Call it when the owner is deleted.
func (e *Expectations) Forget(owner string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.pending, owner)
}
