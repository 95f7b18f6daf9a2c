package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestAHungSyncIsLeftBehindAndCannotWrite(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	template := createTemplate(t, bed, ns, "t")
	hang, late := make(chan struct{}), make(chan error, 1)
	release := sync.OnceFunc(func() { close(hang) })
	defer release()
	var syncs atomic.Int32
	c := probe(func(ctx context.Context, env *loop.Env, _ loop.Key) error {
		if syncs.Add(1) == 1 {
			<-hang
			late <- client.For(env.Client, podTemplate).Delete(context.WithoutCancel(ctx), template)
		}
		return nil
	}, []loop.Watch{loop.Self(templatesOf(ns))}, rbac.May(podTemplate, rbac.Delete))
	opts := apart(ns, c)
	opts.Timing = claim.TimingFor(loop.DefaultLease)
	var isolated atomic.Bool
	p := start(t, bed, opts, cut(&isolated, isRenewal), health.Active)
	testbed.Eventually(t, func() error { return testbed.Equal("synced", syncs.Load() > 0, true) })

	isolated.Store(true)
	p.AwaitProblem(t, "left behind")
	isolated.Store(false)
	testbed.Eventually(t, func() error { return testbed.Equal("synced again", syncs.Load() > 1, true) })
	release()
	if err := <-late; !errors.Is(err, client.ErrFenced) {
		t.Errorf("the write of the sync that was left behind: %v", err)
	}
}

func TestHungSyncsHoldUpOnlyTheirKeysUntilAllHang(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	const hung = 20
	for i := range hung {
		createTemplate(t, bed, ns, fmt.Sprint("hung-", i))
	}
	hang := make(chan struct{})
	release := sync.OnceFunc(func() { close(hang) })
	defer release()
	var hanging, served atomic.Int32
	var deadlocked atomic.Bool
	opts := alone(probe(func(_ context.Context, env *loop.Env, key loop.Key) error {
		if strings.HasPrefix(key.Name, "hung-") || deadlocked.Load() {
			hanging.Add(1)
			<-hang
			return nil
		}
		served.Add(1)
		env.WakeAfter(key, 50*time.Millisecond)
		return nil
	}, []loop.Watch{loop.Self(templatesOf(ns))}))
	opts.StuckAfter = 3 * time.Second
	p := start(t, bed, opts, nil, health.Active)
	testbed.Eventually(t, func() error { return testbed.Equal("hanging", hanging.Load(), hung) })
	createTemplate(t, bed, ns, "sound")
	testbed.Eventually(t, func() error { return testbed.Equal("served", served.Load() > 0, true) })
	testbed.Consistently(t, opts.StuckAfter, livez(t, p, http.StatusOK, "ok"))

	deadlocked.Store(true)
	testbed.Eventually(t, livez(t, p, http.StatusServiceUnavailable, "hang, and none has returned"))
	release()
	testbed.Eventually(t, livez(t, p, http.StatusOK, "ok"))
}
