package propagation

import (
	"container/list"
	"sync"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

// pool names the syncs that share a limit: those of a resource on the hub, of a member, or of a resource in a member.
type pool struct{ resource, member string }

// poolOf returns the pool of an object's key, and its limit. 0 means none.
func (s Settings) poolOf(key loop.Key) (_ pool, limit int) {
	if limit := s.Workers[key.Kind]; limit > 0 || key.Cluster == "" {
		return pool{resource: key.Kind, member: key.Cluster}, limit
	}
	return pool{member: key.Cluster}, memberWorkers
}

// limits bounds how many syncs of each pool run at once. A key that finds its pool full gives up its worker, and
// is woken when there is room.
type limits struct {
	wake func(loop.Key)

	mu    sync.Mutex
	pools map[pool]*poolUse
}

type poolUse struct {
	running int
	// queue has the waiting keys in order, and queued the element of each.
	queue  list.List
	queued map[loop.Key]*list.Element
}

func (l *limits) tryAcquire(p pool, limit int, key loop.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	use := l.pools[p]
	if use == nil {
		use = &poolUse{queued: map[loop.Key]*list.Element{}}
		l.pools[p] = use
	}
	element := use.queued[key]
	if use.running >= limit {
		if element == nil {
			use.queued[key] = use.queue.PushBack(key)
		}
		return false
	}
	if element != nil {
		use.queue.Remove(element)
		delete(use.queued, key)
	}
	use.running++
	return true
}

// release wakes the next waiting key. That key must acquire and release even if it has nothing left to do,
// or the keys behind it would never be woken.
func (l *limits) release(p pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use := l.pools[p]
	use.running--
	if next := use.queue.Front(); next != nil {
		key := use.queue.Remove(next).(loop.Key)
		delete(use.queued, key)
		l.wake(key)
	}
}
