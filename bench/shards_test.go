//go:build extended

package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/shards"
	"github.com/flyball-io/flyball/test/testbed"
)

func newFleet(t *testing.T, ranges int, args ...string) *shards.Fleet {
	return shards.NewFleet(t, testbed.Private(t, "--members=1", "--nodes=0"), ranges, args...)
}

// load asks each probe over and over, with a rest after each answer.
type load struct {
	probes []shards.Probe
	rounds []int
}

const rest, poll = 200 * time.Millisecond, 25 * time.Millisecond

// longestGap returns the longest time between two answers to one probe, from before the event until after it,
// and names that probe. The time takes in a rest, so no pause was longer.
func (l *load) longestGap(t *testing.T, event func()) (time.Duration, string) {
	gaps := make([]time.Duration, len(l.probes))
	during, end := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer end()
	for i, p := range l.probes {
		running.Go(func() {
			for last, more := time.Now(), true; more; last = time.Now() {
				// One more round follows the end of the event.
				more = signal.Sleep(during, rest, nil)
				l.rounds[i]++
				if err := answer(t.Context(), p, l.rounds[i]); err != nil {
					t.Errorf("%s in %s: %v", p.Controller, p.Namespace, err)
					return
				}
				gaps[i] = max(gaps[i], time.Since(last))
			}
		})
	}
	time.Sleep(time.Second)
	event()
	end()
	running.Wait()
	worst := slices.Index(gaps, slices.Max(gaps))
	return gaps[worst], l.probes[worst].Controller
}

func answer(ctx context.Context, p shards.Probe, round int) error {
	ctx, cancel := context.WithTimeout(ctx, testbed.Patience)
	defer cancel()
	if err := p.Ask(ctx, round); err != nil {
		return err
	}
	for signal.Sleep(ctx, poll, nil) {
		if p.Answered(ctx, round) == nil {
			return nil
		}
	}
	return fmt.Errorf("round %d: %w", round, ctx.Err())
}

// collector returns the replica that holds the garbage collector, so that ending it moves a singleton that is probed.
func collector(t *testing.T, f *shards.Fleet) *shards.Replica {
	controllers := f.AwaitSpread(t).Controllers
	holder := controllers[slices.IndexFunc(controllers, func(c status.Controller) bool { return c.Name == "garbage-collector-controller" })].Holders[0]
	return f.Replicas[slices.IndexFunc(f.Replicas, func(r *shards.Replica) bool { return r.Identity(t) == holder })]
}

func TestShardsPause(t *testing.T) {
	const target = 2 * time.Second
	f := newFleet(t, 4)
	l := &load{probes: f.Probes(t)}
	l.rounds = slices.Repeat([]int{1}, len(l.probes))
	f.Add(t, 3)
	f.AwaitSpread(t)
	shards.Play(t, l.probes, 1)
	measure := func(what string, limit time.Duration, event func()) {
		gap, controller := l.longestGap(t, func() {
			event()
			f.AwaitSpread(t)
		})
		t.Logf("RESULT longest gap, %s: %.2f s (%s)", what, gap.Seconds(), controller)
		if gap > limit {
			t.Errorf("the target is %v", limit)
		}
	}

	measure("undisturbed", target, func() { time.Sleep(2 * time.Second) })
	for range 3 {
		r := collector(t, f)
		measure("SIGTERM", target, func() { f.Remove(r, r.Stop) })
		f.Add(t, 1)
	}
	for range 2 {
		r := collector(t, f)
		measure("SIGKILL", loop.DefaultLease+target, func() { f.Remove(r, r.Kill) })
		f.Add(t, 1)
	}
	f.AwaitSpread(t)
	measure("rolling upgrade", target, func() {
		// As a Deployment does it: an old replica stops as soon as a new one is ready.
		for _, old := range slices.Clone(f.Replicas) {
			fresh := f.Add(t, 1)
			testbed.Eventually(t, func() error { return testbed.Equal("readiness", fresh.Get(t, "/readyz"), "ok") })
			f.Remove(old, old.Stop)
		}
	})
}

func TestShardsShares(t *testing.T) {
	const namespaces, lanes = 300, 10
	// No range may move while the syncs are counted.
	f := newFleet(t, 3, "--lease-duration=2m")
	f.Add(t, 3)
	f.AwaitSpread(t)
	before := f.Sums(t, "flyball_syncs_total{")
	_, err := kit.Each(lanes, func(lane int) (err error) {
		for i := lane; i < namespaces && err == nil; i += lanes {
			ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("team-%03d", i)}}
			if _, err = f.Client.CoreV1().Namespaces().Create(t.Context(), ns, metav1.CreateOptions{}); err == nil {
				err = deploy(t, f.Bed, ns.Name, "web", 1)
			}
		}
		return err
	})
	testbed.Must(t, err)
	testbed.Eventually(t, func() error {
		list, err := f.Client.AppsV1().Deployments("").List(t.Context(), metav1.ListOptions{})
		pods := 0
		for _, d := range list.Items {
			pods += int(d.Status.Replicas)
		}
		return cmp.Or(err, testbed.Equal("pods", pods, namespaces), testbed.Equal("keys queued", slices.Max(f.Sums(t, "workqueue_depth{")), 0))
	})
	syncs := f.Sums(t, "flyball_syncs_total{")
	all := total(syncs) - total(before)
	for i := range syncs {
		share := 100 * (syncs[i] - before[i]) / all
		t.Logf("RESULT replica %d did %.1f%% of %.0f syncs", i+1, share, all)
		if share < 25 || share > 42 {
			t.Error("the target is 25 to 42%")
		}
	}
}

func total(figures []float64) (sum float64) {
	for _, figure := range figures {
		sum += figure
	}
	return sum
}

// footprint is of all the replicas together. The API servers count the watches, their own among them.
type footprint struct{ goroutines, watches, heapMiB float64 }

// footprintOf takes the least of a few readings, which leaves out what a request in flight holds.
func footprintOf(t *testing.T, f *shards.Fleet) footprint {
	var goroutines, watches, heap []float64
	for range 3 {
		time.Sleep(500 * time.Millisecond)
		live := 0.0
		for _, r := range f.Replicas {
			live += shards.Sum(t, r.Get(t, "/debug/pprof/heap?gc=1&debug=1"), "# HeapAlloc = ")
		}
		heap = append(heap, live/(1<<20))
		goroutines = append(goroutines, total(f.Sums(t, "go_goroutines ")))
		watches = append(watches, openWatches(t, f.Bed)+openWatches(t, f.Member(t, 1)))
	}
	return footprint{slices.Min(goroutines), slices.Min(watches), slices.Min(heap)}
}

func openWatches(t *testing.T, bed *testbed.Bed) (n float64) {
	page, err := bed.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	testbed.Must(t, err)
	for line := range strings.Lines(string(page)) {
		if strings.Contains(line, `verb="WATCH"`) {
			n += shards.Sum(t, line, "apiserver_longrunning_requests{")
		}
	}
	return n
}

// thereAndBack makes two hand-overs. The replica is frozen, and the others take its claims; it wakes, finds its
// lease lost, rejoins and takes its share again. The test voids the Lease, to save waiting for it to expire.
func thereAndBack(t *testing.T, f *shards.Fleet, r *shards.Replica) {
	f.Remove(r, func() { testbed.Must(t, syscall.Kill(r.PID, syscall.SIGSTOP)) })
	thaw := sync.OnceFunc(func() { testbed.Must(t, syscall.Kill(r.PID, syscall.SIGCONT)) })
	defer thaw()
	api, identity := f.Client.CoordinationV1().Leases(claim.DefaultNamespace), r.Identity(t)
	leases, err := api.List(t.Context(), metav1.ListOptions{LabelSelector: "flyball.io/lease=process"})
	testbed.Must(t, err)
	for _, lease := range leases.Items {
		if m, _ := claim.ReadMember(&lease); m.Identity == identity {
			_, err := api.Patch(t.Context(), lease.Name, types.MergePatchType, []byte(`{"spec":{"holderIdentity":null}}`), metav1.PatchOptions{})
			testbed.Must(t, err)
		}
	}
	f.AwaitSpread(t)
	thaw()
	f.Replicas = append(f.Replicas, r)
	f.AwaitSpread(t)
}

func TestShardsFootprint(t *testing.T) {
	const warmUp, handOvers = 10, 200
	f := newFleet(t, 2, "--profiling")
	probes := f.Probes(t)
	f.Add(t, 2)
	f.AwaitSpread(t)
	round := 0
	after := func(n int) footprint {
		for i := range n / 2 {
			thereAndBack(t, f, f.Replicas[0])
			if i%5 == 4 {
				round++
				shards.Play(t, probes, round)
			}
		}
		return footprintOf(t, f)
	}
	first := after(warmUp)
	taken := func() (n int) {
		for _, r := range f.Replicas {
			n += strings.Count(r.Log(t), "took a claim")
		}
		return n
	}
	takenBefore := taken()
	middle, last := after(handOvers/2), after(handOvers/2)
	for i, fp := range []footprint{first, middle, last} {
		t.Logf("RESULT after %d hand-overs: %.0f goroutines, %.0f watches, %.1f MiB of live heap", i*handOvers/2, fp.goroutines, fp.watches, fp.heapMiB)
	}
	t.Logf("RESULT claims taken: %d", taken()-takenBefore)
	// One goroutine or watch that is left behind by every fourth hand-over is far past these margins.
	if last.goroutines > first.goroutines+25 || last.watches > first.watches+5 || last.heapMiB > 1.1*first.heapMiB {
		t.Error("the target is no growth beyond 25 goroutines, 5 watches and a tenth of the heap")
	}
}
