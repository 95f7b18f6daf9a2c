package instance

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// watch is a loop.Dynamic that may begin after a pause, and that counts in kro's gauges while it runs.
type watch struct {
	// dynamic is nil during the pause.
	dynamic atomic.Pointer[loop.Dynamic[object]]
	stopped chan struct{}
}

func startWatch(env *loop.Env, k kind.Whole[object], notBefore time.Time, handler func(loop.Change[object]), settled func(), gauges ...*watchGauge) *watch {
	w := &watch{stopped: make(chan struct{})}
	// The callbacks wait for stored, so that a sync which they wake finds the watch.
	stored := make(chan struct{})
	start := func() {
		defer close(stored)
		w.dynamic.Store(loop.Start(env.Cluster, k, func(change loop.Change[object]) {
			<-stored
			handler(change)
		}, func() {
			<-stored
			settled()
		}))
	}
	if !time.Now().Before(notBefore) {
		start()
	}
	env.Go(func(ctx context.Context) {
		if w.dynamic.Load() == nil {
			signal.Sleep(ctx, time.Until(notBefore), w.stopped)
			start()
		}
		for _, gauge := range gauges {
			gauge.add(k.Source(), 1)
			defer gauge.add(k.Source(), -1)
		}
		signal.Sleep(ctx, signal.Forever, w.stopped)
		w.dynamic.Load().Stop()
	})
	return w
}

// Stop ends the watch. It may be called only once.
func (w *watch) Stop() { close(w.stopped) }

// view returns the watch's objects. With an error some may be missing: it is errNotYet, or why the watch fails.
func (w *watch) view() (cache.View[object], error) {
	d := w.dynamic.Load()
	if d == nil {
		return cache.View[object]{}, errNotYet
	}
	err := d.Err()
	if errors.Is(err, cache.ErrUnsynced) {
		err = errNotYet
	}
	return d.View, err
}
