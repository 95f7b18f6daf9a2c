package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

// delay holds back the requests that match, as a webhook that does not answer would.
func delay(by time.Duration, match func(testbed.Request) bool) testbed.Fault {
	return func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if match(r) {
			time.Sleep(by)
		}
		return send()
	}
}

func (r *rivalry) writeCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.writes)
}

func TestWorkGoesOnWhileEveryWriteOutlastsTheDeadline(t *testing.T) {
	r := newRivalry(t)
	opts := r.slice(r.writer(t, always()))
	opts.Timing = claim.TimingFor(loop.DefaultLease)
	p := start(t, r.Bed, opts, nil, health.Active)
	leaseSeconds := func(name string) int32 {
		lease, err := r.Client.CoordinationV1().Leases(r.ns).Get(t.Context(), name, metav1.GetOptions{})
		testbed.Must(t, err)
		return *lease.Spec.LeaseDurationSeconds
	}

	p.Disturb(delay(3*time.Second, testbed.Request.IsWrite))
	p.Await(t, health.Standby)
	p.Await(t, health.Active)
	writes, losses := r.writeCount(), strings.Count(p.Log(), "lost the lease")
	r.elect(t, "standby", false)
	testbed.Eventually(t, func() error { return testbed.Equal("three more writes", r.writeCount() >= writes+3, true) })
	testbed.Must(t, errors.Join(testbed.Equal("losses", strings.Count(p.Log(), "lost the lease"), losses), r.hasBeen("kept")()))

	// A Lease may shrink by no more than the time that has passed, since writes in flight rely on it.
	p.Disturb(nil)
	var expiry time.Time
	testbed.Within(t, 2*time.Minute, func() error {
		lease, err := r.Client.CoordinationV1().Leases(r.ns).Get(t.Context(), "flyball-process-0", metav1.GetOptions{})
		testbed.Must(t, err)
		duration := time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
		if lease.Spec.RenewTime.Add(duration).Before(expiry) {
			t.Fatalf("the Lease now ends at %v, before the deadline that it gave: %v", lease.Spec.RenewTime.Add(duration), expiry)
		}
		expiry = lease.Spec.RenewTime.Add((duration - time.Second) * 4 / 5)
		return errors.Join(testbed.Equal("own Lease", duration, loop.DefaultLease), testbed.Equal("incumbent's Lease", leaseSeconds("incumbent"), 8))
	})
}

func TestSlowAdmissionInManyNamespacesHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	quick := bed.Namespace(t)
	template := createTemplate(t, bed, quick, "t")
	const slowNamespaces = 100
	var served atomic.Bool
	var env atomic.Pointer[loop.Env]
	c := probe(func(ctx context.Context, env *loop.Env, key loop.Key) error {
		target := template.DeepCopy()
		target.Namespace = key.Namespace
		err := client.For(env.Client, podTemplate).Delete(ctx, target)
		if key.Namespace == quick {
			served.Store(err == nil)
		}
		return loop.Final(err)
	}, nil, rbac.May(podTemplate, rbac.Delete))
	build := c.New
	c.New = func(e *loop.Env) (loop.Syncer, error) {
		env.Store(e)
		return build(e)
	}
	hang := make(chan struct{})
	defer close(hang)
	var waiting atomic.Int32
	start(t, bed, alone(c), func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasPrefix(r.Namespace, "mesh-") {
			waiting.Add(1)
			<-hang
		}
		return send()
	}, health.Active)
	for i := range slowNamespaces {
		env.Load().Wake(loop.Key{Namespace: fmt.Sprint("mesh-", i), Name: "t"})
	}
	testbed.Within(t, 20*time.Second, func() error { return testbed.Equal("slow requests in flight", waiting.Load(), slowNamespaces) })
	env.Load().Wake(loop.Key{Namespace: quick, Name: "t"})
	testbed.Within(t, 10*time.Second, func() error { return testbed.Equal("served", served.Load(), true) })
}

// Each round of creates costs the webhook's whole delay, and the incumbent makes 150 pods in rounds of 1, 2, 4 … 64 and 23.
func TestAScaleUpBehindASlowWebhookTakesNoMoreRoundsThanTheIncumbents(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var flying, rounds atomic.Int32
	start(t, bed, alone(replicaset.Controller), func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Verb == "create" && r.Resource == "pods" {
			if flying.Add(1) == 1 {
				rounds.Add(1)
			}
			defer flying.Add(-1)
			time.Sleep(1100 * time.Millisecond)
		}
		return send()
	}, health.Active)
	createSet(t, bed, ns, 150)
	awaitCounted(t, bed, ns, 150)
	testbed.Must(t, testbed.Equal("rounds", rounds.Load(), 8))
}
