package loop

import (
	"context"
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

// Cluster is how one instance of a controller reaches one cluster.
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
		Deadline: e.fence.deadline, Effects: &e.fence.effects, Limiter: b.limiter,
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
		b, err = newBackend(config)
		if err != nil {
			return nil, nil, err
		}
		engine.remotes[id] = b
	}
	b.users++
	ctx, disconnect := context.WithCancel(e.ctx)
	context.AfterFunc(ctx, func() {
		engine.mu.Lock()
		defer engine.mu.Unlock()
		b.users--
		if b.users == 0 {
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
