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

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/test/testbed"
)

// pace is the incumbent's. The grace is its Deadline, and the probation of an offer three Periods.
var pace = claim.Timing{Duration: 8 * time.Second, Deadline: 5 * time.Second, Period: time.Second}

// rivalry is an incumbent's Lease, with client-go's leader election on one side and flyball on the other.
type rivalry struct {
	*testbed.Bed
	ns     string
	duties []string

	mu sync.Mutex
	// history has each version of the Lease, and writes the version of each write by a writer.
	history []*coordinationv1.Lease
	writes  []uint64
}

func newRivalry(t *testing.T) *rivalry {
	t.Parallel()
	bed := testbed.Shared(t)
	r := &rivalry{Bed: bed, ns: bed.Namespace(t)}
	leases := bed.Client.CoordinationV1().Leases(r.ns)
	list, err := leases.List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, err)
	watch, err := leases.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=incumbent", ResourceVersion: list.ResourceVersion})
	testbed.Must(t, err)
	go func() {
		for event := range watch.ResultChan() {
			if lease, ok := event.Object.(*coordinationv1.Lease); ok {
				r.mu.Lock()
				r.history = append(r.history, lease)
				r.mu.Unlock()
			}
		}
	}()
	return r
}

// duty makes the controller one of the incumbent's.
func (r *rivalry) duty(c loop.Controller) loop.Controller {
	r.duties = append(r.duties, c.Name)
	return c
}

// writer returns a duty that writes without pause while busy is set.
func (r *rivalry) writer(t *testing.T, busy *atomic.Bool) loop.Controller {
	c := probe(idle, nil, rbac.May(podTemplate, rbac.Get, rbac.Update))
	createTemplate(t, r.Bed, r.ns, c.Name)
	build := c.New
	c.New = func(env *loop.Env) (loop.Syncer, error) {
		api := client.Updating(env.Client, podTemplate)
		env.Go(func(ctx context.Context) {
			for signal.Sleep(ctx, 50*time.Millisecond, nil) {
				if !busy.Load() {
					continue
				}
				template, err := api.Get(ctx, r.ns, c.Name)
				if err != nil {
					continue
				}
				template.Annotations = map[string]string{"at": time.Now().String()}
				if template, err = api.Update(ctx, template); err == nil {
					r.mu.Lock()
					r.writes = append(r.writes, kind.Version(template.ResourceVersion))
					r.mu.Unlock()
				}
			}
		})
		return build(env)
	}
	return r.duty(c)
}

func always() *atomic.Bool {
	var on atomic.Bool
	on.Store(true)
	return &on
}

func (r *rivalry) slice(c loop.Controller) loop.Options {
	opts, in := apart(r.ns, c), claim.Incumbent{Namespace: r.ns, Name: "incumbent", Timing: pace}
	opts.Incumbents = map[string]claim.Incumbent{c.Name: in}
	opts.Duties = map[string][]string{in.String(): r.duties}
	return opts
}

// elect starts an incumbent. It dies, or if it is polite frees the Lease, when stop is called.
func (r *rivalry) elect(t *testing.T, identity string, polite bool) (stop func()) {
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "incumbent"}, Client: r.Client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		},
		LeaseDuration: pace.Duration, RenewDeadline: pace.Duration - time.Second, RetryPeriod: pace.Period / 4, ReleaseOnCancel: polite,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	testbed.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { elector.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// standings returns what the Lease has been, without repeats. A foreign one is named by its holder.
func (r *rivalry) standings() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for _, lease := range r.history {
		standing := string(claim.ReadStanding(lease))
		if standing == string(claim.Foreign) {
			standing = ptr.Deref(lease.Spec.HolderIdentity, "")
		}
		if len(all) == 0 || all[len(all)-1] != standing {
			all = append(all, standing)
		}
	}
	return strings.Join(all, " ")
}

func (r *rivalry) hasBeen(standings string) func() error {
	return func() error { return testbed.Equal("the Lease's standings", r.standings(), standings) }
}

func (r *rivalry) awaitWrites(t *testing.T) {
	t.Helper()
	count := func() int {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.writes)
	}
	before := count()
	testbed.Eventually(t, func() error { return testbed.Equal("flyball writes", count() > before+2, true) })
}

// noOverlap checks, in the order of the server's versions, that each write landed while the Lease named flyball.
func (r *rivalry) noOverlap() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, write := range r.writes {
		var holder string
		for _, lease := range r.history {
			if kind.Version(lease.ResourceVersion) < write {
				holder = ptr.Deref(lease.Spec.HolderIdentity, "")
			}
		}
		if !strings.HasPrefix(holder, "flyball_") {
			return fmt.Errorf("flyball wrote version %d while the Lease's holder was %q", write, holder)
		}
	}
	return nil
}

// slowWrites keeps a write in flight nearly all the time.
func slowWrites(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
	if r.IsWrite() && r.Resource == "podtemplates" {
		time.Sleep(time.Second)
	}
	return send()
}

func TestALostSliceHandsTheIncumbentItsLeaseWithNoOverlap(t *testing.T) {
	r := newRivalry(t)
	quick, slow, core := r.writer(t, always()), r.writer(t, always()), r.duty(probe(idle, nil))
	start(t, r.Bed, r.slice(quick), nil, health.Active)
	start(t, r.Bed, r.slice(slow), slowWrites, health.Active)
	first := start(t, r.Bed, r.slice(core), nil, health.Active)
	second := start(t, r.Bed, r.slice(core), nil, health.Standby)
	testbed.Eventually(t, r.hasBeen("open kept"))
	stop := r.elect(t, "standby", true)

	t.Log("a hand-over between replicas gives the standby nothing")
	first.Stop()
	testbed.Consistently(t, pace.Duration+2*pace.Period, r.hasBeen("open kept"))

	second.Stop()
	testbed.Eventually(t, r.hasBeen("open kept closing offered standby"))
	testbed.Consistently(t, 4*pace.Period, r.noOverlap)

	t.Log("whole again, flyball waits its turn")
	start(t, r.Bed, r.slice(core), nil, health.Standby).AwaitProblem(t, "waiting for standby")
	stop()
	testbed.Eventually(t, r.hasBeen("open kept closing offered standby vacated kept"))
	r.awaitWrites(t)
	testbed.Must(t, r.noOverlap())
}

func TestAnOfferWaitsOutAProcessThatDoesNotHearOfIt(t *testing.T) {
	r := newRivalry(t)
	quiet, deaf, core := r.duty(probe(idle, nil)), r.writer(t, always()), r.duty(probe(idle, nil))
	start(t, r.Bed, r.slice(quiet), nil, health.Active)
	var lag testbed.Lag
	start(t, r.Bed, r.slice(deaf), lag.On("leases"), health.Active)
	lost := start(t, r.Bed, r.slice(core), nil, health.Active)
	testbed.Eventually(t, r.hasBeen("open kept"))
	r.elect(t, "standby", false)

	lost.Stop()
	// It is still fresh when the grace ends.
	time.Sleep(pace.Deadline - pace.Period)
	defer lag.Hold()()
	testbed.Eventually(t, func() error { return testbed.Equal("taken", strings.HasSuffix(r.standings(), "standby"), true) })
	testbed.Consistently(t, 3*pace.Period, r.noOverlap)
}

func TestAPartialSelectionLeavesTheLeaseToAnIncumbentThatWasJustThere(t *testing.T) {
	for name, polite := range map[string]bool{"leader vacated successor": true, "leader successor": false} {
		t.Run(name, func(t *testing.T) {
			r := newRivalry(t)
			writer := r.writer(t, always())
			r.duty(probe(idle, nil))
			stop := r.elect(t, "leader", polite)
			testbed.Eventually(t, r.hasBeen("leader"))
			p := start(t, r.Bed, r.slice(writer), nil, health.Standby)
			p.AwaitProblem(t, "waiting for leader")
			stop()
			// A restarted program counts the Lease's expiry from later than flyball does.
			time.Sleep(3 * pace.Period)
			r.elect(t, "successor", false)
			testbed.Eventually(t, r.hasBeen(name))
			testbed.Must(t, testbed.Equal("writes", p.Count("update", "podtemplates", r.ns), 0))
		})
	}
}

func TestAPartialSelectionWorksOnceNoIncumbentWantsTheLease(t *testing.T) {
	r := newRivalry(t)
	writer, other := r.writer(t, always()), r.duty(probe(idle, nil))
	r.duty(probe(idle, nil))
	stop := r.elect(t, "leader", true)
	testbed.Eventually(t, r.hasBeen("leader"))
	start(t, r.Bed, r.slice(writer), nil, health.Standby)
	stop()
	r.awaitWrites(t)

	t.Log("a further loss is offered too, and work goes on when nobody answers")
	start(t, r.Bed, r.slice(other), nil, health.Active).Stop()
	testbed.Eventually(t, r.hasBeen("leader vacated open closing offered open"))
	r.awaitWrites(t)
	testbed.Consistently(t, pace.Deadline+2*pace.Period, r.hasBeen("leader vacated open closing offered open"))
	testbed.Must(t, r.noOverlap())
}

func TestALaterIncumbentTakesAnOpenLeaseAndALaggingProcessWritesNoMore(t *testing.T) {
	r := newRivalry(t)
	busy := always()
	writer := r.writer(t, busy)
	r.duty(probe(idle, nil))
	var lag testbed.Lag
	p := start(t, r.Bed, r.slice(writer), lag.On("leases"), health.Active)
	r.awaitWrites(t)
	busy.Store(false)

	defer lag.Hold()()
	r.elect(t, "latecomer", false)
	testbed.Eventually(t, r.hasBeen("open latecomer"))
	testbed.Must(t, testbed.Equal("the state of a process whose watch is behind", p.Reports()[0].State, health.Active))
	busy.Store(true)
	p.AwaitProblem(t, "waiting for latecomer")
	p.Await(t, health.Standby)
	testbed.Must(t, r.noOverlap())
}

func TestTheLeaseIsKeptOnlyForControllersThatCanWork(t *testing.T) {
	r := newRivalry(t)
	var hasKey atomic.Bool
	signer := r.duty(probe(idle, nil))
	signer.Equipped = func() error {
		if hasKey.Load() {
			return nil
		}
		return errors.New("no key")
	}
	spare := r.duty(probe(idle, nil))
	opts := r.slice(signer)
	opts.Unwanted = []string{spare.Name}
	p := start(t, r.Bed, opts, nil, health.Active)
	testbed.Eventually(t, r.hasBeen("open"))
	testbed.Must(t, testbed.Equal("missing", fmt.Sprint(p.Engines[0].Missing()[r.ns+"/incumbent"]), "[{"+signer.Name+" no key mend that, or name it in --unwanted}]"))
	hasKey.Store(true)
	testbed.Eventually(t, r.hasBeen("open kept"))
}

func TestAControllerThatCannotStartDoesNotTakeTheLeaseBack(t *testing.T) {
	r := newRivalry(t)
	broken := r.duty(probe(idle, nil))
	broken.New = func(*loop.Env) (loop.Syncer, error) { return nil, errors.New("no provider") }
	start(t, r.Bed, r.slice(broken), nil, health.Standby)
	testbed.Eventually(t, func() error { return testbed.Equal("taken", strings.HasPrefix(r.standings(), "kept"), true) })
	r.elect(t, "standby", false)
	testbed.Eventually(t, r.hasBeen("kept closing offered standby"))
}

func TestAControllerThatMayNotWatchIsMissing(t *testing.T) {
	r := newRivalry(t)
	opts := r.slice(r.duty(probe(idle, []loop.Watch{loop.Self(templatesOf(r.ns))})))
	p := start(t, r.Bed, opts, func(request testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if request.Resource == "podtemplates" {
			return testbed.Answer(http.StatusForbidden, 0), nil
		}
		return send()
	}, health.Starting)
	p.MayBeRefused = true
	testbed.Eventually(t, func() error {
		missing := fmt.Sprint(p.Engines[0].Missing())
		return testbed.Equal("named in "+missing, strings.Contains(missing, "cannot list and watch podtemplates"), true)
	})
}

func TestAControllerThatLosesItsRoleHandsTheIncumbentItsLease(t *testing.T) {
	r := newRivalry(t)
	templates := templatesOf(r.ns)
	c := r.duty(probe(func(ctx context.Context, env *loop.Env, key loop.Key) error {
		if template, ok := loop.Cached(env, templates).Get(key.Namespace, key.Name); ok {
			return client.For(env.Client, podTemplate).Delete(ctx, template)
		}
		return nil
	}, []loop.Watch{loop.Self(templates)}, rbac.May(podTemplate, rbac.Delete)))
	opts := r.slice(c)
	p := start(t, r.Bed, opts, nil, health.Active)
	p.MayBeRefused = true
	testbed.Eventually(t, r.hasBeen("kept"))
	stop := r.elect(t, "standby", true)

	// Its rights to watch and to Leases are in a Role, and stay.
	testbed.Must(t, r.Client.RbacV1().ClusterRoleBindings().Delete(t.Context(), "flyball:"+opts.Name, metav1.DeleteOptions{}))
	testbed.Eventually(t, func() error {
		if _, err := r.Client.CoreV1().PodTemplates(r.ns).Get(t.Context(), "work", metav1.GetOptions{}); err != nil {
			createTemplate(t, r.Bed, r.ns, "work") // The authoriser lags, so the first may still be deleted.
		}
		return r.hasBeen("kept closing offered standby")()
	})
	if missing := fmt.Sprint(p.Engines[0].Missing()); !strings.Contains(missing, "may not delete podtemplates") {
		t.Errorf("the right is not named: %s", missing)
	}

	r.Grant(t, opts.Needs())
	stop()
	testbed.Eventually(t, func() error { return testbed.Equal("kept again", strings.HasSuffix(r.standings(), "kept"), true) })
}
