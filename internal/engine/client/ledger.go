package client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/mutant"
)

// watch is a store that a controller reads, for as long as ctx lasts.
type watch struct {
	ctx   context.Context
	store *cache.Store
}

type watched struct {
	mu      sync.RWMutex
	watches map[schema.GroupResource][]*watch
}

// Reads tells the client that the controller reads this store until ctx ends, so that writes to the
// store's resource must show there.
func (c *Client) Reads(ctx context.Context, store *cache.Store) {
	ws := c.watched
	gr := store.Source().GroupResource()
	w := &watch{ctx, store}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.watches == nil {
		ws.watches = map[schema.GroupResource][]*watch{}
	}
	ws.watches[gr] = append(slices.Clip(ws.watches[gr]), w)
	context.AfterFunc(ctx, func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.watches[gr] = slices.DeleteFunc(slices.Clone(ws.watches[gr]), func(other *watch) bool { return other == w })
	})
}

func (c *Client) watchesOf(r kind.Resource) []*watch {
	c.watched.mu.RLock()
	defer c.watched.mu.RUnlock()
	return c.watched.watches[r.GroupResource()]
}

// cached returns the controller's copy of an object, or nil.
func (c *Client) cached(r kind.Resource, namespace, name string) kind.Object {
	for _, w := range c.watchesOf(r) {
		if obj, ok := cache.NewView[kind.Object](w.store).Get(namespace, name); ok {
			return obj
		}
	}
	return nil
}

// expect notes in the sync's ledger what each of the resource's watches has to show.
func (c *Client) expect(ctx context.Context, r kind.Resource, expectation func(*cache.Store) cache.Expectation) {
	l := ledgerOf(ctx)
	if l == nil || c.Dry() || mutant.NoReadYourWrites {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range c.watchesOf(r) {
		if l.unseen == nil {
			l.unseen = map[*watch][]cache.Expectation{}
		}
		l.unseen[w] = append(l.unseen[w], expectation(w.store))
	}
}

// catchUp is the expectation after a write whose effect is not known.
func catchUp(*cache.Store) cache.Expectation { return cache.Expectation{} }

// Ledger follows the writes of one key from one sync to the next. The zero value is ready for use.
type Ledger struct {
	mu     sync.Mutex
	unseen map[*watch][]cache.Expectation
	unsure []unsureCreate
}

// unsureCreate is a generated name under which an object may or may not have been created.
type unsureCreate struct {
	client                  *Client
	resource                kind.Resource
	namespace, prefix, name string
	sent                    time.Time
}

type ledgerKey struct{}

func ledgerOf(ctx context.Context) *Ledger {
	l, _ := ctx.Value(ledgerKey{}).(*Ledger)
	return l
}

// Open starts a sync. Writes made under the returned context go into the ledger.
func (l *Ledger) Open(ctx context.Context) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A name is settled once the cache shows it, or once no request can still be on its way.
	l.unsure = slices.DeleteFunc(l.unsure, func(u unsureCreate) bool {
		return time.Since(u.sent) > 2*longestRequest || u.client.cached(u.resource, u.namespace, u.name) != nil
	})
	return context.WithValue(ctx, ledgerKey{}, l)
}

// Close ends a sync, and calls shown once the watches have shown its writes. shown must not block.
func (l *Ledger) Close(shown func()) {
	l.mu.Lock()
	unseen := l.unseen
	l.unseen = nil
	l.mu.Unlock()
	var open atomic.Int64
	open.Store(int64(len(unseen)) + 1)
	one := func() {
		if open.Add(-1) == 0 {
			shown()
		}
	}
	for w, expectations := range unseen {
		w.store.Await(w.ctx, one, expectations...)
	}
	one()
}

// Settled reports whether the ledger has nothing to carry to the key's next sync.
func (l *Ledger) Settled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unsure) == 0
}

func (l *Ledger) keepName(u unsureCreate) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsure = append(l.unsure, u)
}

// takeName returns a name that an earlier create like this one left unsure.
func (l *Ledger) takeName(like unsureCreate) (string, bool) {
	if l == nil {
		return "", false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.unsure, func(u unsureCreate) bool {
		return u.client.watched == like.client.watched && u.resource == like.resource && u.namespace == like.namespace && u.prefix == like.prefix
	})
	if i < 0 {
		return "", false
	}
	name := l.unsure[i].name
	l.unsure = slices.Delete(l.unsure, i, i+1)
	return name, true
}
