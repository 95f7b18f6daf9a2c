package engine

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/test/testbed"
)

func isRenewal(r testbed.Request) bool {
	return r.Verb == "update" && strings.HasPrefix(r.Name, "flyball-process-")
}

// keepsItsLease waits for more renewals, and fails if the Lease is lost meanwhile.
func keepsItsLease(t *testing.T, p *testbed.Process, renewals int) {
	t.Helper()
	lost := func() bool { return strings.Contains(p.Log(), "lost the lease") }
	want := len(p.Requests(isRenewal)) + renewals
	testbed.Eventually(t, func() error {
		return testbed.Equal("renewed or lost", len(p.Requests(isRenewal)) >= want || lost(), true)
	})
	if lost() {
		t.Errorf("the Lease was lost:\n%s", p.Log())
	}
}

func TestASlowRenewalDoesNotPutOffTheNext(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	opts := apart(bed.Namespace(t), probe(idle, nil))
	// Two renewals fit into the deadline, but not with a whole period between them.
	opts.Timing = claim.Timing{Duration: 10 * time.Second, Deadline: 9 * time.Second, Period: 4 * time.Second}
	p := start(t, bed, opts, nil, health.Active)
	p.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if isRenewal(r) {
			time.Sleep(3 * time.Second)
		}
		return send()
	})
	keepsItsLease(t, p, 3)
}

func TestRequestsMakeWayForARenewalThatTheyHoldUp(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	createTemplate(t, bed, ns, "read")
	busy := probe(idle, nil, rbac.May(podTemplate, rbac.Get))
	build := busy.New
	busy.New = func(env *loop.Env) (loop.Syncer, error) {
		env.Go(func(ctx context.Context) {
			for signal.Sleep(ctx, 10*time.Millisecond, nil) {
				_, _ = client.For(env.Client, podTemplate).Get(ctx, ns, "read") // Only the load matters.
			}
		})
		return build(env)
	}
	opts := apart(ns, busy)
	opts.Timing = claim.TimingFor(8 * time.Second)
	p := start(t, bed, opts, nil, health.Active)

	// This server finds time for a renewal only when it has had no other request for a while.
	var lastRead atomic.Int64
	p.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Resource == "podtemplates" {
			lastRead.Store(time.Now().UnixNano())
		}
		for isRenewal(r) && time.Since(time.Unix(0, lastRead.Load())) < 500*time.Millisecond {
			time.Sleep(10 * time.Millisecond)
		}
		return send()
	})
	keepsItsLease(t, p, 3)
	reads := p.Count("get", "podtemplates", ns)
	testbed.Eventually(t, func() error {
		if p.Count("get", "podtemplates", ns) == reads {
			return errors.New("the requests have not resumed")
		}
		return nil
	})
}

func TestARenewalThatHangsIsSentAgain(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	opts := apart(bed.Namespace(t), probe(idle, nil))
	opts.Timing = claim.TimingFor(8 * time.Second)
	p := start(t, bed, opts, nil, health.Active)
	var renewals atomic.Int32
	p.Disturb(delay(10*time.Second, func(r testbed.Request) bool { return isRenewal(r) && renewals.Add(1) == 2 }))
	keepsItsLease(t, p, 6)
}
