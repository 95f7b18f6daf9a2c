package cache

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// outage is how long a watch may fail and still be resumed. In a longer time etcd may have been restored from
// an older copy, and a server does not refuse to watch from a version of the history that was lost.
const outage = 3 * time.Second

// Rebuild has every store listed again, for when the server's history may no longer be the one that they followed.
// It does not block: a later CatchUp waits for that list.
func (c *Cache) Rebuild() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, shared := range c.stores {
		shared.store.rebuild.Store(true)
		shared.store.interrupt()
	}
}

// takeRebuild acts on a call of Rebuild.
func (f *follower) takeRebuild() {
	if !f.rebuild.Load() {
		return
	}
	f.listed.Store(nil)
	f.mustList = true
	f.versionsReused = true
	f.rebuild.Store(false)
}

// noteFailure starts the clock of an outage. A 429 is no outage: the server is up, and lists would add to its load.
func (f *follower) noteFailure(err error) {
	if f.failingSince.IsZero() && !apierrors.IsTooManyRequests(err) {
		f.failingSince = time.Now()
	}
}

// hadOutage reports whether the watch has failed for too long to be resumed.
func (f *follower) hadOutage() bool {
	return !f.failingSince.IsZero() && time.Since(f.failingSince) > outage
}
