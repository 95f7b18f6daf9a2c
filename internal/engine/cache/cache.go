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
	stores  map[kind.Source]*sharedStore
	running sync.WaitGroup
}

// sharedStore is a store, which runs for as long as it has users.
type sharedStore struct {
	store *Store
	users int
	stop  context.CancelFunc
}

// New returns an empty cache. planned are the watches that the process is known to need, so that
// needs for metadata can share them whichever comes first.
func New(conn *wire.Conn, planned ...kind.Source) *Cache {
	c := &Cache{conn: conn.Sifting(), typed: map[schema.GroupResource]kind.Source{}, stores: map[kind.Source]*sharedStore{}}
	for _, source := range planned {
		// A custom resource may not fit its Go type. Its metadata always decodes, and so gets a watch of its own.
		if source.Form == kind.Protobuf && !source.Scoped() {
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
	shared := c.stores[source]
	if shared == nil {
		storeCtx, stop := context.WithCancel(context.Background())
		shared = &sharedStore{store: newStore(c.conn, source), stop: stop}
		c.stores[source] = shared
		c.running.Go(func() { shared.store.follow(storeCtx) })
	}
	shared.users++
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		shared.users--
		if shared.users == 0 {
			delete(c.stores, source)
			shared.stop()
		}
	})
	return shared.store
}

// Stores returns the stores that are in use.
func (c *Cache) Stores() []*Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	stores := make([]*Store, 0, len(c.stores))
	for _, shared := range c.stores {
		stores = append(stores, shared.store)
	}
	return stores
}

// Wait returns when every store has stopped, which it does once all its users' contexts have ended.
func (c *Cache) Wait() { c.running.Wait() }
