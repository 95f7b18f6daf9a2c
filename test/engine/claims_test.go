package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestInvariant6AStandbyCatchesUpBeforeItWrites(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	active := bed.Run(t, replicaset.Controller)
	var lag testbed.Lag
	// The standby is of another slice, as when slices overlap by mistake, and has work of its own.
	other := probe(idle, nil)
	standby := testbed.NewProcess(t)
	standby.Disturb(lag.On("pods"))
	bed.Start(t, standby, loop.Options{Slice: testbed.SliceOf(replicaset.Controller, other)})
	testbed.Eventually(t, func() error {
		reports := standby.Reports()
		return errors.Join(testbed.Equal("shared controller", reports[0].State, health.Standby), testbed.Equal("own controller", reports[1].State, health.Active))
	})

	defer lag.Hold()()
	createSet(t, bed, ns, 3)
	awaitCounted(t, bed, ns, 3)
	// The lease lasts a minute, so only a release explains a take-over this soon.
	stopped := time.Now()
	active.Stop()
	standby.Await(t, health.Active)
	if waited := time.Since(stopped); waited > 45*time.Second {
		t.Errorf("the standby waited %v", waited)
	}
	standby.AwaitQuiet(t, "")
	testbed.Must(t, errors.Join(testbed.Equal("creates by the standby", standby.Count("create", "pods", ns), 0), hasPods(t, bed, ns, 3)()))
}

// exclusive is a controller that fails the test if two instances ever own one of the namespaces at once.
type exclusive struct {
	loop.Controller
	mu     sync.Mutex
	owners map[string]*loop.Env
}

func newExclusive(t *testing.T, namespaces int) *exclusive {
	e := &exclusive{Controller: probe(idle, nil), owners: map[string]*loop.Env{}}
	build := e.New
	e.New = func(env *loop.Env) (loop.Syncer, error) {
		env.Go(func(ctx context.Context) {
			e.mu.Lock()
			for i := range namespaces {
				if ns := fmt.Sprint("team-", i); env.Owns(loop.Key{Namespace: ns}) {
					// An instance that is past its deadline can no longer write, whether or not it has noticed.
					if other := e.owners[ns]; other != nil && time.Now().Before(other.Client.Deadline()) {
						t.Errorf("%s is owned by %s and by %s", ns, other.Client.UserAgent, env.Client.UserAgent)
					}
					e.owners[ns] = env
				}
			}
			e.mu.Unlock()
			<-ctx.Done()
			e.mu.Lock()
			defer e.mu.Unlock()
			maps.DeleteFunc(e.owners, func(_ string, owner *loop.Env) bool { return owner == env })
		})
		return build(env)
	}
	return e
}

// shares returns how many namespaces each identity owns, and how many are owned in all.
func (e *exclusive) shares() (map[string]int, int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	shares := map[string]int{}
	for _, env := range e.owners {
		shares[strings.Split(env.Client.UserAgent, "; ")[1]]++
	}
	return shares, len(e.owners)
}

// apart keeps a test's Leases in a namespace of their own, so that it can count them.
func apart(ns string, c loop.Controller) loop.Options {
	opts := alone(c)
	opts.LeaseNamespace = ns
	return opts
}

func TestAProcessThatLosesItsLeaseStopsAndRejoins(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	e := newExclusive(t, 1)
	opts := apart(ns, e.Controller)
	opts.Timing = claim.TimingFor(3 * time.Second)
	var isolated atomic.Bool
	first := start(t, bed, opts, cut(&isolated, func(testbed.Request) bool { return true }), health.Active)
	second := start(t, bed, apart(ns, e.Controller), nil, health.Standby)

	isolated.Store(true)
	second.Await(t, health.Active)
	first.Await(t, health.Standby)
	if !strings.Contains(second.Log(), "voided the lease") && !strings.Contains(first.Log(), "lost the lease") {
		t.Error("neither process says what happened")
	}
	isolated.Store(false)
	testbed.Eventually(t, first.Engines[0].Joined)
	second.Stop()
	first.Await(t, health.Active)

	leases, err := bed.Client.CoordinationV1().Leases(ns).List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, errors.Join(err, testbed.Equal("Leases: a claim and one for each process", len(leases.Items), 3)))
}

func TestRangesSpreadAndTheirNumberCanChange(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	const namespaces = 300
	e := newExclusive(t, namespaces)
	replica := func(shards int) *testbed.Process {
		opts := apart(ns, e.Controller)
		opts.Shards = shards
		return start(t, bed, opts, nil, health.Active)
	}
	spreadOver := func(replicas, least, most int) {
		t.Helper()
		testbed.Eventually(t, func() error {
			shares, owned := e.shares()
			for _, share := range shares {
				if percent := share * 100 / namespaces; percent < least || percent > most {
					return fmt.Errorf("shares: %v", shares)
				}
			}
			return errors.Join(testbed.Equal("owned", owned, namespaces), testbed.Equal("replicas at work", len(shares), replicas))
		})
	}
	first, _, _ := replica(3), replica(3), replica(3)
	spreadOver(3, 25, 42)
	replica(8)
	spreadOver(4, 18, 32)
	first.Stop()
	spreadOver(3, 18, 45)
}

func TestTheIncumbentsLeaseIsHonouredBothWays(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	leases := bed.Client.CoordinationV1().Leases(ns)
	_, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "incumbent"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("old-program"), LeaseDurationSeconds: new(int32(600))},
	}, metav1.CreateOptions{})
	testbed.Must(t, err)
	holder := func() string {
		lease, err := leases.Get(t.Context(), "incumbent", metav1.GetOptions{})
		testbed.Must(t, err)
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	hand := func(to string, seconds int) {
		bed.Apply(t, ns, fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: incumbent}, spec: {holderIdentity: %s, leaseDurationSeconds: %d}}`, to, seconds))
	}
	guarded := func() loop.Options {
		opts := apart(ns, probe(idle, nil))
		opts.Incumbents = map[string]claim.Incumbent{opts.Controllers[0].Name: {Namespace: ns, Name: "incumbent", Timing: claim.TimingFor(time.Minute)}}
		return opts
	}

	first := start(t, bed, guarded(), nil, health.Standby)
	first.AwaitProblem(t, "waiting for old-program")
	start(t, bed, apart(ns, probe(idle, nil)), nil, health.Active) // As with --beside-incumbent.
	first.Await(t, health.Standby)

	hand("old-program", 1) // It falls silent.
	first.Await(t, health.Active)
	firstHolder := holder()
	second := start(t, bed, guarded(), nil, health.Active)
	testbed.Must(t, testbed.Equal("holder with two processes", holder(), firstHolder))

	first.Stop()
	testbed.Eventually(t, func() error {
		now := holder()
		if now == "" {
			t.Fatal("the Lease was released while a process was left")
		}
		return testbed.Equal("passed on", now != firstHolder, true)
	})

	hand("old-program", 600) // It comes back by force.
	second.Await(t, health.Standby)
	hand(`""`, 1)
	second.Await(t, health.Active)
	second.Stop()
	testbed.Must(t, testbed.Equal("holder after the last process", holder(), ""))
}

func TestAnIncumbentWithoutANamespaceHoldsNothingUp(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	opts := apart(bed.Namespace(t), probe(idle, nil))
	opts.Incumbents = map[string]claim.Incumbent{opts.Controllers[0].Name: {Namespace: "absent", Name: "incumbent", Timing: claim.IncumbentTiming}}
	p := start(t, bed, opts, nil, health.Active)
	p.AwaitQuiet(t, "")

	bed.Apply(t, "absent", `{apiVersion: v1, kind: Namespace, metadata: {name: absent}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: incumbent}, spec: {holderIdentity: newcomer, leaseDurationSeconds: 600}}`)
	p.AwaitProblem(t, "waiting for newcomer")
	p.Await(t, health.Standby)
}
