// Package ondemand watches the metadata of discovered kinds for only as long as some key needs them.
package ondemand

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// Watch is the watch of one resource.
type Watch = *loop.Dynamic[kind.Object]

// Watches are the on-demand watches of one instance of a controller.
type Watches struct {
	env     *loop.Env
	handler func(kind.Resource, loop.Change[kind.Object])

	mu      sync.Mutex
	running map[kind.Resource]*shared
}

type shared struct {
	watch Watch
	users sets.Set[loop.Key]
}

// New returns a set with no watch. handler hears of changes, but not of the objects that a watch starts
// with: a key is woken whenever one of its watches becomes usable or fails.
func New(env *loop.Env, handler func(kind.Resource, loop.Change[kind.Object])) *Watches {
	return &Watches{env: env, handler: handler, running: map[kind.Resource]*shared{}}
}

// Use returns the resource's watch, and keeps it running for the key. It does not wait for it to fill.
func (w *Watches) Use(key loop.Key, resource kind.Resource) Watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.running[resource]
	if s == nil {
		s = &shared{users: sets.New[loop.Key]()}
		s.watch = loop.Start(w.env.Cluster, kind.Metadata(resource), func(change loop.Change[kind.Object]) {
			if !change.Replay {
				w.handler(resource, change)
			}
		}, func() { w.wakeUsers(s) })
		w.running[resource] = s
	}
	s.users.Insert(key)
	return s.watch
}

// Keep gives up the key's use of all but these resources.
func (w *Watches) Keep(key loop.Key, resources ...kind.Resource) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for resource, s := range w.running {
		if !slices.Contains(resources, resource) && s.users.Delete(key).Len() == 0 {
			s.watch.Stop()
			delete(w.running, resource)
		}
	}
}

func (w *Watches) wakeUsers(s *shared) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key := range s.users {
		w.env.Wake(key)
	}
}
