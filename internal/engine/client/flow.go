package client

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

const (
	// slowRequest is how long a request may take before it counts as slow.
	slowRequest = time.Second
	// flowMemory is how long an unused flow is still known to be slow.
	flowMemory = time.Minute
)

// flowID names one controller's requests that an admission webhook is likely to treat alike.
type flowID struct {
	controller, verb       string
	resource               schema.GroupResource
	subresource, namespace string
}

// flow knows whether the requests of one flowID are slow.
type flow struct {
	// slow is how long a request has lately taken, at least, or 0 if the last answer was quick.
	slow   atomic.Int64
	slowed signal.Change
	// rate is shared by the controller's flows. turn lets one request of this flow wait for it, so that flows take turns.
	rate flowcontrol.RateLimiter
	turn chan struct{}

	// The limiter's lock guards these.
	users  int
	forget *time.Timer
}

func (f *flow) slowness() time.Duration { return time.Duration(f.slow.Load()) }

// overdue notes that a request has gone unanswered for slowRequest.
func (f *flow) overdue() {
	if f.slow.CompareAndSwap(0, int64(slowRequest)) {
		f.slowed.Notify()
	}
}

func (f *flow) answered(took time.Duration) {
	if took < slowRequest {
		took = 0
	}
	f.slow.Store(int64(took))
}

// awaitTurn waits until a request of a slow flow may go. It reports false if the flow has become quick.
func (f *flow) awaitTurn(ctx context.Context) (bool, error) {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if f.slowness() == 0 {
		return false, nil
	}
	return true, f.rate.Wait(ctx)
}

func (l *Limiter) useFlow(id flowID) *flow {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slowRates[id.controller] == nil {
		l.slowRates[id.controller] = flowcontrol.NewTokenBucketRateLimiter(slowQPS, slowBurst)
	}
	f := l.flows[id]
	if f == nil {
		f = &flow{rate: l.slowRates[id.controller], turn: make(chan struct{}, 1)}
		l.flows[id] = f
	}
	if f.forget != nil {
		f.forget.Stop()
	}
	f.users++
	return f
}

func (l *Limiter) leaveFlow(id flowID, f *flow) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f.users--
	switch {
	case f.users > 0:
	case f.slowness() == 0:
		delete(l.flows, id)
	default:
		f.forget = time.AfterFunc(flowMemory, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			if f.users == 0 && l.flows[id] == f {
				delete(l.flows, id)
			}
		})
	}
}

type onSlowKey struct{}

// OnSlow returns a context under which slow is called whenever a request proves slow, or is expected to be. It must not block.
func OnSlow(ctx context.Context, slow func()) context.Context {
	return context.WithValue(ctx, onSlowKey{}, slow)
}

func tellSlow(ctx context.Context) {
	if slow, ok := ctx.Value(onSlowKey{}).(func()); ok {
		slow()
	}
}
