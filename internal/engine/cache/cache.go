// Package cache keeps one watched copy of each set of objects that a process needs.
package cache

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Cache holds the stores of one cluster.
type Cache struct {
	conn *wire.Conn
	// typed are the watches that can stand in for a watch of the same resource's metadata.
	typed map[schema.GroupResource]kind.Source

	mu      sync.Mutex
	stores  map[kind.Source]*lent
	running sync.WaitGroup
}

type lent struct {
	store *Store
	users int
	stop  context.CancelFunc
}

// New returns an empty cache. planned are the watches that the process is known to need, so that
// needs for metadata can share them whichever comes first.
func New(conn *wire.Conn, planned ...kind.Source) *Cache {
	c := &Cache{conn: conn.Sifting(), typed: map[schema.GroupResource]kind.Source{}, stores: map[kind.Source]*lent{}}
	for _, source := range planned {
		if (source.Form == kind.Protobuf || source.Form == kind.JSON) && !source.Scoped() {
			c.typed[source.GroupResource()] = source
		}
	}
	return c
}

// Use returns the source's store and keeps it watching until ctx ends. It does not wait for it to fill.
func (c *Cache) Use(ctx context.Context, source kind.Source) *Store {
	if typed, ok := c.typed[source.GroupResource()]; ok && source.Form == kind.MetadataOnly && !source.Scoped() && typed.Version == source.Version {
		source = typed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.stores[source]
	if l == nil {
		storeCtx, stop := context.WithCancel(context.Background())
		l = &lent{store: newStore(c.conn, source), stop: stop}
		c.stores[source] = l
		c.running.Go(func() { l.store.follow(storeCtx) })
	}
	l.users++
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.users--; l.users == 0 {
			delete(c.stores, source)
			l.stop()
		}
	})
	return l.store
}

// Stores returns the stores that are in use.
func (c *Cache) Stores() []*Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	stores := make([]*Store, 0, len(c.stores))
	for _, l := range c.stores {
		stores = append(stores, l.store)
	}
	return stores
}

// Wait returns when every store has stopped, which it does once all its users' contexts have ended.
func (c *Cache) Wait() { c.running.Wait() }
