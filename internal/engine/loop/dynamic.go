package loop

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Dynamic is a watch that a controller started while running. Its view is complete only while Err is nil.
// A controller whose watches come and go keeps them in a reconcile.WatchSet.
type Dynamic[T kind.Object] struct {
	cache.View[T]

	ctx     context.Context
	stop    context.CancelFunc
	store   *cache.Store
	current atomic.Bool
}

// Start begins to watch a kind that was not known when the controller was declared. It does not block.
// Once the watch is current, handler hears of every object and then of every change. settled, if not nil,
// is called whenever Err or Undecodable may have changed. Neither may block. A watch that fails is named as degraded.
func Start[T kind.Object](c *Cluster, k kind.Of[T], handler func(Change[T]), settled func()) *Dynamic[T] {
	ctx, stop := context.WithCancel(c.ctx)
	env := c.env
	source := k.Source()
	store := c.backend.cache.Use(ctx, source)
	d := &Dynamic[T]{View: cache.NewView[T](store), ctx: ctx, stop: stop, store: store}
	c.Client.Reads(ctx, store)

	problems := env.runner.health.Reporter()
	context.AfterFunc(ctx, problems.Close)
	subject := source.String()
	if c != env.Cluster {
		subject += " at " + c.backend.conn.Config().Host
	}
	decided := sync.OnceFunc(env.pass.hold())
	changed := func() {
		problems.Set(subject, cmp.Or(failure(store), store.Polled()))
		problems.Set("objects of "+subject, store.Undecodable())
		if settled != nil && ctx.Err() == nil {
			env.protect("watch of "+subject, settled)
		}
		if d.current.Load() || failure(store) != nil {
			decided()
		}
	}
	store.Observe(ctx, changed)
	env.Go(func(context.Context) {
		defer decided()
		// The store may have been failing for another user since before Observe.
		if failure(store) != nil {
			changed()
		}
		if store.CatchUp(ctx) != nil {
			return
		}
		store.Subscribe(ctx, env.handler(source, func(c Change[kind.Object]) { handler(typedChange[T](c)) }))
		d.current.Store(true)
		changed()
	})
	return d
}

// Stop ends the watch for this controller. It does not block.
func (d *Dynamic[T]) Stop() { d.stop() }

// Err is nil once the handler has heard of every object, for as long as the watch keeps working. It is
// cache.ErrUnsynced while the watch is starting.
func (d *Dynamic[T]) Err() error {
	if err := d.store.Err(); err != nil || d.current.Load() {
		return err
	}
	return cache.ErrUnsynced
}

// Polled reports whether the kind has no watch, so that the view may be some seconds old.
func (d *Dynamic[T]) Polled() bool { return d.store.Polled() != nil }

// CatchUp blocks until the handler has heard of everything that the server held when it was called.
// It means that only if Err is nil before and after. It costs a list, or up to two seconds for a large kind.
func (d *Dynamic[T]) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.ctx, cancel)()
	return d.store.CatchUp(ctx)
}

// failure is the store's error, unless it is only starting.
func failure(store *cache.Store) error {
	if err := store.Err(); !errors.Is(err, cache.ErrUnsynced) {
		return err
	}
	return nil
}
