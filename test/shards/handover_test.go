package shards

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/core/workload/jobttl"
	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/test/testbed"
)

// testSlice is a slice whose replicas run inside the test, so that their requests can be disturbed. It
// keeps its Leases in a namespace of its own.
type testSlice struct {
	*testbed.Bed
	loop.Options
}

func newTestSlice(t *testing.T, controllers ...loop.Controller) *testSlice {
	c := &testSlice{Bed: testbed.Shared(t), Options: loop.Options{Slice: testbed.SliceOf(controllers...)}}
	c.LeaseNamespace = c.Namespace(t)
	c.Options.REST = c.Grant(t, c.Needs())
	return c
}

func (c *testSlice) start(t *testing.T, shards int, fault testbed.Fault) *testbed.Process {
	t.Helper()
	p, opts := testbed.NewProcess(t), c.Options
	opts.Shards = shards
	p.Disturb(fault)
	testbed.Eventually(t, c.Start(t, p, opts).Joined)
	return p
}

// awaitLayout waits until so many ready replicas share so many ranges of the ReplicaSets evenly.
func (c *testSlice) awaitLayout(t *testing.T, replicas, ranges int) {
	t.Helper()
	testbed.Eventually(t, func() error {
		report, err := status.Read(t.Context(), c.Bed.REST, c.Slice)
		if err != nil || len(report.Processes) != replicas {
			return cmp.Or(err, fmt.Errorf("the processes are %+v", report.Processes))
		}
		var identities []string
		for _, p := range report.Processes {
			identities = append(identities, p.Identity)
		}
		sets := report.Controllers[slices.IndexFunc(report.Controllers, func(c status.Controller) bool { return c.Name == replicaset.Controller.Name })]
		return cmp.Or(testbed.Equal("replicas not ready", len(sets.Waiting), 0), testbed.Equal("ranges", len(sets.Holders), ranges), even(sets.Name, sets.Holders, identities))
	})
}

// makeSets makes a namespace with an empty ReplicaSet in each of so many ranges.
func (c *testSlice) makeSets(t *testing.T, ranges int) []string {
	namespaces := Namespaces(c.LeaseNamespace+"-", ranges)
	for _, ns := range namespaces {
		c.Apply(t, ns, `{apiVersion: v1, kind: Namespace, metadata: {name: `+ns+"}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
		_, err := c.Client.AppsV1().ReplicaSets(ns).Create(t.Context(), &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: testbed.Selector("web"), Template: testbed.Template("web")},
		}, metav1.CreateOptions{})
		testbed.Must(t, err)
	}
	return namespaces
}

func (c *testSlice) awaitPods(t *testing.T, namespaces []string, want int) {
	t.Helper()
	for _, ns := range namespaces {
		testbed.Eventually(t, func() error { return testbed.Equal("pods in "+ns, len(c.Pods(t, ns)), want) })
	}
}

// writers slows the writes of the replicas, and fails the test if two processes ever write in one namespace at once.
type writers struct {
	mu       sync.Mutex
	inFlight map[string][]int
}

func (w *writers) of(t *testing.T, process int) testbed.Fault {
	return func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if !r.IsWrite() || r.Resource == "leases" {
			return send()
		}
		w.mu.Lock()
		if slices.ContainsFunc(w.inFlight[r.Namespace], func(other int) bool { return other != process }) {
			t.Errorf("process %d sends %+v while %v write there", process, r, w.inFlight[r.Namespace])
		}
		w.inFlight[r.Namespace] = append(w.inFlight[r.Namespace], process)
		w.mu.Unlock()
		defer func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.inFlight[r.Namespace] = w.inFlight[r.Namespace][1:]
		}()
		time.Sleep(150 * time.Millisecond)
		return send()
	}
}

func TestTheNumberOfShardsChangesUnderLoad(t *testing.T) {
	c := newTestSlice(t, replicaset.Controller)
	namespaces := c.makeSets(t, 4)
	w := &writers{inFlight: map[string][]int{}}
	var all []*testbed.Process
	add := func(shards int) { all = append(all, c.start(t, shards, w.of(t, len(all)))) }
	for range 3 {
		add(3)
	}
	c.awaitLayout(t, 3, 3)

	loading, stopLoad := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stopLoad()
	pods := 0
	load.Go(func() {
		for pods < 100 && signal.Sleep(loading, 100*time.Millisecond, nil) {
			pods++
			for _, ns := range namespaces {
				if err := Scale(t.Context(), c.Bed, ns, pods); err != nil {
					t.Error(err)
				}
			}
		}
	})
	// With 2 there are more replicas than ranges, and with 1 nothing is divided.
	for oldest, shards := range []int{2, 7, 1, 4} {
		add(shards)
		c.awaitLayout(t, 4, shards)
		all[oldest].Stop()
		c.awaitLayout(t, 3, shards)
	}
	stopLoad()
	load.Wait()

	c.awaitPods(t, namespaces, pods)
	for _, ns := range namespaces {
		creates, deletes := 0, 0
		for _, p := range all {
			creates, deletes = creates+p.Count("create", "pods", ns), deletes+p.Count("delete", "pods", ns)
		}
		testbed.Must(t, errors.Join(testbed.Equal("creates in "+ns, creates, pods), testbed.Equal("deletes in "+ns, deletes, 0)))
	}
}

// cutOff fails every request while on is set. Watches that are open stay so.
func cutOff(on *atomic.Bool) testbed.Fault {
	return func(_ testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if on.Load() {
			return nil, errors.New("connection cut by the test")
		}
		return send()
	}
}

func TestAReplicaThatLosesItsLeaseRejoins(t *testing.T) {
	c := newTestSlice(t, replicaset.Controller)
	namespaces := c.makeSets(t, 4)
	var cut atomic.Bool
	c.Timing = claim.TimingFor(2 * time.Second)
	older := c.start(t, 2, cutOff(&cut))
	c.Timing = claim.Timing{}
	c.start(t, 4, nil)
	c.awaitLayout(t, 2, 4)

	cut.Store(true)
	c.awaitLayout(t, 1, 4)
	cut.Store(false)
	// It is now the last to have joined, and that must not bring back its count.
	c.awaitLayout(t, 2, 4)
	testbed.Eventually(t, func() error {
		return testbed.Equal("watches of pods", older.OpenWatches("pods"), 1)
	})
	for _, ns := range namespaces {
		testbed.Must(t, Scale(t.Context(), c.Bed, ns, 1))
	}
	c.awaitPods(t, namespaces, 1)
	if created := older.Requests(func(r testbed.Request) bool { return r.Verb == "create" && r.Resource == "pods" }); len(created) == 0 {
		t.Error("the replica that rejoined did no work")
	}
	if log := older.Log(); !strings.Contains(log, "lost the lease") || strings.Count(log, "msg=joined") < 2 {
		t.Error("its log does not say that it lost its lease and joined again")
	}
	leases, err := c.Client.CoordinationV1().Leases(c.LeaseNamespace).List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, cmp.Or(err, testbed.Equal("Leases: a claim and one for each process", len(leases.Items), 3)))
}

func TestASlowRequestHoldsUpOnlyItsOwnController(t *testing.T) {
	c := newTestSlice(t, jobttl.Controller, replicaset.Controller)
	ns := c.makeSets(t, 1)[0]
	sent, hold := make(chan struct{}), make(chan struct{})
	answer, arrive := sync.OnceFunc(func() { close(hold) }), sync.OnceFunc(func() { close(sent) })
	defer answer()
	// The lease is too long for the request to run out of time.
	c.Timing = claim.TimingFor(time.Hour)
	leaving := c.start(t, 1, func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Verb == "create" && r.Resource == "pods" {
			arrive()
			<-hold
		}
		return send()
	})
	leaving.Await(t, health.Active)
	standby := c.start(t, 1, nil)
	testbed.Must(t, Scale(t.Context(), c.Bed, ns, 1))
	<-sent

	go leaving.Stop()
	testbed.Eventually(t, func() error { return testbed.Equal("the idle controller", standby.Reports()[0].State, health.Active) })
	if standby.Reports()[1].State == health.Active {
		t.Error("the standby took a claim whose holder had a write in flight")
	}
	answer()
	standby.Await(t, health.Active)
	c.awaitPods(t, []string{ns}, 1)
}

func TestTheIncumbentsLeaseOutlivesItsHolder(t *testing.T) {
	c := newTestSlice(t, jobttl.Controller)
	// Neither the process's Lease nor the incumbent's expires in the course of the test.
	c.Timing = claim.TimingFor(time.Hour)
	pace := claim.Timing{Duration: time.Hour, Deadline: 2 * time.Second, Period: 500 * time.Millisecond}
	c.Incumbents = map[string]claim.Incumbent{jobttl.Controller.Name: {Namespace: c.LeaseNamespace, Name: "incumbent", Timing: pace}}
	var cut atomic.Bool
	defer cut.Store(false)
	c.start(t, 1, cutOff(&cut)).Await(t, health.Active)
	holder := func() string {
		lease, err := c.Client.CoordinationV1().Leases(c.LeaseNamespace).Get(t.Context(), "incumbent", metav1.GetOptions{})
		testbed.Must(t, err)
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	first := holder()
	c.start(t, 1, nil)
	cut.Store(true)
	testbed.Eventually(t, func() error { return testbed.Equal("another process renews it", holder() != first, true) })
}
