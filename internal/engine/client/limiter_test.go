package client

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func podFlow(verb, namespace string) flowID {
	return flowID{controller: "c", verb: verb, resource: schema.GroupResource{Resource: "pods"}, namespace: namespace}
}

// load sends requests that each take the latency, and counts them.
type load struct {
	sync.WaitGroup
	mu                   sync.Mutex
	flying, peak, served int
}

func (l *load) send(ctx context.Context, limiter *Limiter, flow flowID, count int, latency time.Duration) {
	for range count {
		l.Go(func() {
			_ = limiter.do(ctx, flow, func(time.Duration) error {
				l.count(1, 0)
				time.Sleep(latency)
				l.count(-1, 1)
				return nil
			})
		})
	}
}

func (l *load) count(flying, served int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flying += flying
	l.served += served
	l.peak = max(l.peak, l.flying)
}

func TestQuickRequestsAreCapped(t *testing.T) {
	for name, tt := range map[string]struct{ resources, namespaces, peak int }{
		"in a namespace": {1, 1, inFlightPerNamespace},
		"for a resource": {1, 20, inFlightPerResource},
		"in a cluster":   {5, 20, inFlight},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limiter := NewLimiter()
				var l load
				for i := range tt.resources * tt.namespaces {
					flow := podFlow("create", fmt.Sprint(i/tt.resources))
					flow.resource.Group = fmt.Sprint(i % tt.resources)
					l.send(t.Context(), limiter, flow, 20, 100*time.Millisecond)
				}
				l.Wait()
				if l.peak != tt.peak || len(limiter.pools)+len(limiter.flows) > 0 {
					t.Errorf("%d were in flight, want %d; %d pools and %d flows are left", l.peak, tt.peak, len(limiter.pools), len(limiter.flows))
				}
			})
		})
	}
}

func TestSlowRequestsGoAtLeastAtTheIncumbentsRateAndNotMuchFaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, latency = 500, 6 * time.Second
		var l load
		began := time.Now()
		l.send(t.Context(), NewLimiter(), podFlow("create", "a"), count, latency)
		l.Wait()
		incumbent := (count-30)*time.Second/20 + latency
		if took := time.Since(began); took > incumbent || took < incumbent*3/4 {
			t.Errorf("they took %v, and the incumbent's would take %v", took, incumbent)
		}
	})
}

func TestSlowRequestsHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter()
		var slow load
		for i := range 16 {
			slow.send(t.Context(), limiter, podFlow("create", fmt.Sprint("mesh-", i)), 100, 10*time.Second)
		}
		time.Sleep(5 * time.Second)
		for _, flow := range []flowID{podFlow("create", "other"), podFlow("delete", "mesh-1")} {
			var quick load
			began := time.Now()
			quick.send(t.Context(), limiter, flow, 8, 0)
			quick.Wait()
			if waited := time.Since(began); waited > 0 {
				t.Errorf("%+v waited %v", flow, waited)
			}
		}
		slow.Wait()
	})
}

func TestAFlowThatIsQuickAgainIsCappedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, flow := NewLimiter(), podFlow("create", "a")
		var told atomic.Bool
		ctx := OnSlow(t.Context(), func() { told.Store(true) })
		for _, latency := range []time.Duration{3 * time.Second, 0} {
			var l load
			l.send(ctx, limiter, flow, 1, latency)
			l.Wait()
			if !told.Swap(false) {
				t.Errorf("the request of %v was not told that its flow is slow", latency)
			}
		}
		var l load
		l.send(ctx, limiter, flow, 40, time.Millisecond)
		l.Wait()
		if told.Load() || l.peak != inFlightPerNamespace {
			t.Errorf("told of slowness: %v; in flight: %d", told.Load(), l.peak)
		}
	})
}

func TestAWaitingRequestEndsWithItsContextAndFreesItsPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		var l load
		l.send(ctx, limiter, podFlow("create", "a"), 50, 500*time.Millisecond)
		l.Wait()
		if l.served != inFlightPerNamespace || len(limiter.pools) > 0 {
			t.Errorf("%d were sent, and %d pools are left", l.served, len(limiter.pools))
		}
	})
}
