package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// The caps on requests in flight to one cluster. They nest, so that neither one busy namespace nor
// one resource behind a slow webhook can take every place.
const (
	inFlight             = 64
	inFlightPerResource  = 32
	inFlightPerNamespace = 8
)

// Limiter caps the requests that all controllers of a process have in flight to one cluster.
type Limiter struct {
	mu    sync.Mutex
	pools map[poolID]*pool
	halt  atomic.Pointer[halt]
}

type halt struct {
	from time.Time
	over chan struct{}
}

type poolID struct {
	size      int
	resource  schema.GroupResource
	namespace string
}

type pool struct {
	places chan struct{}
	users  int
}

// NewLimiter returns a limiter with every place free.
func NewLimiter() *Limiter { return &Limiter{pools: map[poolID]*pool{}} }

// MakeWay admits no request from the given time until resume is called. It serves one caller at a time.
func (l *Limiter) MakeWay(from time.Time) (resume func()) {
	h := &halt{from, make(chan struct{})}
	l.halt.Store(h)
	return func() {
		l.halt.Store(nil)
		close(h.over)
	}
}

// acquire waits for a place in each pool, narrowest first.
func (l *Limiter) acquire(ctx context.Context, r kind.Resource, namespace string) (release func(), err error) {
	ids := []poolID{{inFlightPerNamespace, r.GroupResource(), namespace}, {inFlightPerResource, r.GroupResource(), ""}, {size: inFlight}}
	if namespace == "" {
		ids = ids[1:]
	}
	pools := make([]*pool, len(ids))
	l.mu.Lock()
	for i, id := range ids {
		if l.pools[id] == nil {
			l.pools[id] = &pool{places: make(chan struct{}, id.size)}
		}
		pools[i] = l.pools[id]
		pools[i].users++
	}
	l.mu.Unlock()

	held := 0
	release = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for i, p := range pools {
			if i < held {
				<-p.places
			}
			if p.users--; p.users == 0 {
				delete(l.pools, ids[i])
			}
		}
	}
	for _, p := range pools {
		select {
		case p.places <- struct{}{}:
			held++
		case <-ctx.Done():
			release()
			return nil, ctx.Err()
		}
	}
	if h := l.halt.Load(); h != nil && time.Now().After(h.from) && !signal.Sleep(ctx, signal.Forever, h.over) {
		release()
		return nil, ctx.Err()
	}
	return release, nil
}
