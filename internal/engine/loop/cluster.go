package loop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// backend is what all controllers of a process share for one cluster.
type backend struct {
	conn      *wire.Conn
	cache     *cache.Cache
	discovery *discovery.Tracker
	limiter   *client.Limiter
	users     int
}

func newBackend(config *rest.Config, planned ...kind.Source) (*backend, error) {
	conn, err := wire.Dial(config)
	if err != nil {
		return nil, err
	}
	tracker, err := discovery.New(conn)
	return &backend{conn: conn, cache: cache.New(conn, planned...), discovery: tracker, limiter: client.NewLimiter()}, err
}

// Cluster is one instance's way to one cluster.
type Cluster struct {
	Client *client.Client
	// Discovery follows the process's own cluster. For any other, call Refresh.
	Discovery *discovery.Tracker

	ctx     context.Context
	env     *Env
	backend *backend
}

func (e *Env) newCluster(ctx context.Context, b *backend, conn *wire.Conn) *Cluster {
	opts := client.Options{
		Conn: conn, Controller: e.runner.Name, UserAgent: e.userAgent(), FieldManager: e.runner.fieldManager(),
		Deadline: e.grant.Deadline, Limiter: b.limiter,
	}
	if b == e.runner.engine.home {
		opts.Rate = e.runner.rate
	}
	if e.pass != nil {
		opts.Record = e.pass.record
	}
	return &Cluster{Client: client.New(opts), Discovery: b.discovery, ctx: ctx, env: e, backend: b}
}

// linger lets the last requests to a cluster end before its connection is closed. A connection that is busy
// even then is left to the transport's idle time-out.
const linger = time.Second

// Connect reaches another cluster, under the same claim, until disconnect is called or the claim ends.
// Controllers that give the same id share its watches, so the id must change with the credentials.
func (e *Env) Connect(id string, config *rest.Config) (cluster *Cluster, disconnect func(), err error) {
	engine := e.runner.engine
	engine.mu.Lock()
	defer engine.mu.Unlock()
	b := engine.remotes[id]
	if b == nil {
		if b, err = newBackend(config); err != nil {
			return nil, nil, err
		}
		engine.remotes[id] = b
	}
	b.users++
	ctx, disconnect := context.WithCancel(e.ctx)
	context.AfterFunc(ctx, func() {
		engine.mu.Lock()
		defer engine.mu.Unlock()
		if b.users--; b.users == 0 {
			delete(engine.remotes, id)
			time.AfterFunc(linger, b.conn.CloseIdle)
		}
	})
	return e.newCluster(ctx, b, b.conn), disconnect, nil
}

// Impersonate returns a client that acts as another user. Its writes hold keys back as the cluster's own client's do.
func (c *Cluster) Impersonate(user string) (*client.Client, error) {
	config := c.Client.Conn.Config()
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	conn, err := wire.Dial(config)
	if err != nil {
		return nil, err
	}
	return c.Client.Through(conn), nil
}

// Dynamic is a watch that a controller started while running. Its view is complete only while Err is nil.
type Dynamic[T kind.Object] struct {
	cache.View[T]
	// Stop ends the watch for this controller. It does not block.
	Stop func()

	ctx     context.Context
	store   *cache.Store
	current atomic.Bool
}

// Start begins to watch a kind that was not known when the controller was declared. It does not block.
// Once the watch is current, handler hears of every object and then of every change. settled, if not nil,
// is called whenever Err may have changed. Neither may block. A watch that fails is named as degraded.
func Start[T kind.Object](c *Cluster, k kind.Of[T], handler func(Change[T]), settled func()) *Dynamic[T] {
	ctx, stop := context.WithCancel(c.ctx)
	env, source := c.env, k.Source()
	store := c.backend.cache.Use(ctx, source)
	d := &Dynamic[T]{View: cache.NewView[T](store), Stop: stop, ctx: ctx, store: store}
	c.Client.Reads(ctx, store)

	problems := env.runner.health.Reporter()
	context.AfterFunc(ctx, problems.Close)
	subject := source.String()
	if c != env.Cluster {
		subject += " at " + c.backend.conn.Config().Host
	}
	decided := sync.OnceFunc(env.pass.hold())
	changed := func() {
		problems.Set(subject, failure(store))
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

// Err is nil once the handler has heard of every object, for as long as the watch keeps working. It is
// cache.ErrUnsynced while the watch is starting.
func (d *Dynamic[T]) Err() error {
	if err := d.store.Err(); err != nil || d.current.Load() {
		return err
	}
	return cache.ErrUnsynced
}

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
