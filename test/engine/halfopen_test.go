package engine

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/test/testbed"
)

// halfOpen is a connection that loses whatever arrives once dead is set, and stays open.
type halfOpen struct {
	net.Conn
	dead   atomic.Bool
	closed atomic.Pointer[time.Time]
}

func (c *halfOpen) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.dead.Load() {
			return n, err
		}
	}
}

func (c *halfOpen) Close() error {
	c.closed.CompareAndSwap(nil, new(time.Now()))
	return c.Conn.Close()
}

func TestAHalfOpenConnectionIsNoticedWithin15Seconds(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var first atomic.Pointer[halfOpen]
	config := rest.CopyConfig(bed.REST)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		wrapped := &halfOpen{Conn: conn}
		first.CompareAndSwap(nil, wrapped)
		return wrapped, nil
	}
	conn, err := wire.Dial(config)
	testbed.Must(t, err)
	store := cache.New(conn).Use(t.Context(), templatesOf(ns).Source())
	testbed.Must(t, store.Filled(t.Context()))
	awaitCached := func(name string) {
		createTemplate(t, bed, ns, name)
		testbed.Eventually(t, func() error {
			_, ok := cache.NewView[*corev1.PodTemplate](store).Get(ns, name)
			return testbed.Equal(name+" is cached", ok, true)
		})
	}
	awaitCached("before")

	died := time.Now()
	first.Load().dead.Store(true)
	awaitCached("after")
	if took := first.Load().closed.Load().Sub(died); took > 15*time.Second {
		t.Errorf("the connection was given up after %v", took)
	}
}
