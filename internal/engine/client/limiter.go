package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

// The caps on requests in flight to one cluster. They nest, so that neither one busy namespace nor
// one resource can take every place.
const (
	inFlight             = 64
	inFlightPerResource  = 32
	inFlightPerNamespace = 8
)

// The rate at which one controller sends the requests of its slow flows. It is a little above kube-controller-manager's
// 20 a second, to make up for the request that found out.
const slowQPS, slowBurst = 25, 50

// Limiter decides when the controllers of a process may send their requests to one cluster.
//
// Quick requests are capped by how many are in flight. That would let a slow admission webhook take every place, and
// would allow only a few requests for each of its delays. So a request gives up its place once it has proved slow, and
// the others of its flow then go at a fixed rate and need no place, until one of them is quick again.
type Limiter struct {
	mu    sync.Mutex
	pools map[poolID]*pool
	flows map[flowID]*flow
	// slowRates is by controller.
	slowRates map[string]flowcontrol.RateLimiter
	halt      atomic.Pointer[halt]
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
func NewLimiter() *Limiter {
	return &Limiter{pools: map[poolID]*pool{}, flows: map[flowID]*flow{}, slowRates: map[string]flowcontrol.RateLimiter{}}
}

// MakeWay admits no request from the given time until resume is called. It serves one caller at a time.
func (l *Limiter) MakeWay(from time.Time) (resume func()) {
	h := &halt{from, make(chan struct{})}
	l.halt.Store(h)
	return func() {
		l.halt.Store(nil)
		close(h.over)
	}
}

// do calls send when the request may go. It tells send how long the flow's requests have been taking if that is long, and otherwise 0.
func (l *Limiter) do(ctx context.Context, id flowID, send func(slow time.Duration) error) error {
	f := l.useFlow(id)
	defer l.leaveFlow(id, f)
	release, err := l.admit(ctx, id, f)
	if err != nil {
		return err
	}
	release = sync.OnceFunc(release)
	defer release()
	if h := l.halt.Load(); h != nil && time.Now().After(h.from) {
		if !signal.Sleep(ctx, signal.Forever, h.over) {
			return ctx.Err()
		}
	}
	sent := time.Now()
	overdue := time.AfterFunc(slowRequest, func() {
		f.overdue()
		release()
		tellSlow(ctx)
	})
	defer overdue.Stop()
	err = send(f.slowness())
	f.answered(time.Since(sent))
	return err
}

// admit waits for the request's places or, if its flow is slow or becomes so, for its turn.
func (l *Limiter) admit(ctx context.Context, id flowID, f *flow) (release func(), err error) {
	for ctx.Err() == nil {
		slowed := f.slowed.Next()
		if f.slowness() == 0 {
			if release, ok := l.takePlaces(ctx, id, slowed); ok {
				return release, nil
			}
			continue
		}
		tellSlow(ctx)
		if ok, err := f.awaitTurn(ctx); ok || err != nil {
			return func() {}, err
		}
	}
	return nil, ctx.Err()
}

// takePlaces waits for a place in each pool, narrowest first. It reports false if ctx ends or giveUp closes first.
func (l *Limiter) takePlaces(ctx context.Context, flow flowID, giveUp <-chan struct{}) (release func(), ok bool) {
	ids := []poolID{{inFlightPerNamespace, flow.resource, flow.namespace}, {inFlightPerResource, flow.resource, ""}, {size: inFlight}}
	if flow.namespace == "" {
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
			p.users--
			if p.users == 0 {
				delete(l.pools, ids[i])
			}
		}
	}
	for _, p := range pools {
		select {
		case p.places <- struct{}{}:
			held++
			continue
		case <-ctx.Done():
		case <-giveUp:
		}
		release()
		return nil, false
	}
	return release, true
}
