package dns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/batch"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
	"github.com/flyball-io/flyball/test/testbed"
)

// failOver is the changes of 200 Services that lose a member of three zones, on their way to a provider by a bubble's clock.
type failOver struct {
	domain
	queue *batch.Queue
	start time.Time

	mu sync.Mutex
	// made has when each name was changed, and failed the names that were not.
	made   map[string]time.Duration
	failed []string
}

const manyServices = 200

var lostPlaces = []string{"east", "a.east", "b.east", "c.east"}

func newFailOver(t *testing.T, s subject) *failOver {
	f := &failOver{domain: s.domain(t, "fed"), made: map[string]time.Duration{}}
	f.queue = batch.NewQueue(f.Limits().Batch, f)
	stored := func(set *zone.Set) *zone.Set {
		set.Stored, set.ETag = zone.Spell(*set), "seeded"
		f.cloud.seed(record{name: set.Name + ".", kind: string(set.Type), ttl: set.TTL, data: set.Stored})
		return set
	}
	const owner = "heritage=flyball,owner=6f1c0c1e-5f0a-4c53-9d0e-3b1d6f6c2a77"
	for i := range manyServices {
		service := loop.Key{Namespace: "shop", Name: fmt.Sprint("web-", i)}
		prefix := service.Name + ".shop.prod.svc"
		global := zone.Step{Old: stored(f.set(prefix, zone.A, "192.0.2.1", "192.0.2.2")), New: f.set(prefix, zone.A, "192.0.2.2")}
		changes := []batch.Change{{Service: service, Name: global.New.Name, Steps: []zone.Step{global}}}
		for _, place := range lostPlaces {
			label := prefix + "." + place
			cname := f.set(label, zone.CNAME, global.New.Name)
			changes = append(changes, batch.Change{Service: service, Name: cname.Name, Rank: 1, Steps: []zone.Step{
				create(f.set("_flyball-cname."+label, zone.TXT, owner)), remove(stored(f.set(label, zone.A, "192.0.2.1"))),
				create(cname), remove(stored(f.set("_flyball-a."+label, zone.TXT, owner))),
			}})
		}
		f.queue.Replace(service, func() []batch.Change { return changes })
	}
	return f
}

func (f *failOver) global(i int) string { return fmt.Sprintf("web-%d.shop.prod.svc.%s", i, f.name) }

func (f *failOver) Send(ctx context.Context, changes []batch.Change) error {
	var steps []zone.Step
	for _, change := range changes {
		steps = append(steps, change.Steps...)
	}
	if err := f.Apply(ctx, f.zone, steps); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, change := range changes {
		f.made[change.Name] = time.Since(f.start)
	}
	return nil
}

func (f *failOver) Failed(change batch.Change, _ int) { f.failed = append(f.failed, change.Name) }
func (f *failOver) Answered(loop.Key)                 {}

// run checks that exactly the bad names fail, and returns when the last global name and the last of all were changed.
func (f *failOver) run(t *testing.T, bad ...string) (globals, all time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	f.start = time.Now()
	var writers sync.WaitGroup
	for range f.Limits().Writers {
		writers.Go(func() { f.queue.Write(ctx) })
	}
	writers.Wait()
	slices.Sort(f.failed)
	if !slices.Equal(f.failed, bad) || len(f.made) != manyServices*(1+len(lostPlaces))-len(bad) {
		t.Fatalf("%d names were changed, and these failed: %q", len(f.made), f.failed)
	}
	for i := range manyServices {
		globals = max(globals, f.made[f.global(i)])
	}
	for _, took := range f.made {
		all = max(all, took)
	}
	t.Logf("global names in %v, all in %v; %+v", globals.Round(100*time.Millisecond), all.Round(100*time.Millisecond), f.cloud.counted())
	return globals, all
}

func within(what string, took, limit time.Duration) error {
	if took > limit {
		return fmt.Errorf("%s took %v, over %v", what, took, limit)
	}
	return nil
}

// inTime checks a fail-over against what the provider's limits allow. Azure DNS needs a request for each set.
func (f *failOver) inTime(globals, all time.Duration) error {
	if f.Limits().Batch == (zone.Size{}) {
		return errors.Join(within("the global names", globals, 70*time.Second), within("all names", all, 12*time.Minute))
	}
	return within("all names", all, 20*time.Second)
}

func TestAFailOverKeepsToEachCloudsLimits(t *testing.T) {
	onClouds(t, func(t *testing.T, s subject) {
		f := newFailOver(t, s)
		testbed.Must(t, errors.Join(f.inTime(f.run(t)), testbed.Equal("throttled requests", s.cloud.counted().throttled, 0)))
	})
}

func TestBadChangesFailAlone(t *testing.T) {
	onClouds(t, func(t *testing.T, s subject) {
		f := newFailOver(t, s)
		denied, drifted := f.global(137), f.global(58)
		s.cloud.denied[denied+"."] = true
		s.cloud.locked(func() { delete(s.cloud.zones[otherZones].records, record{name: drifted, kind: "A"}.key()) })
		testbed.Must(t, f.inTime(f.run(t, denied, drifted)))
	})
}

func TestAFailOverBacksOffFromAnotherClient(t *testing.T) {
	onClouds(t, func(t *testing.T, s subject) {
		f := newFailOver(t, s)
		var other sync.WaitGroup
		other.Go(func() {
			for range 3000 {
				s.cloud.crowd()
				time.Sleep(10 * time.Millisecond)
			}
		})
		synctest.Wait()
		f.run(t)
		other.Wait()
		// Without a back-off, half a minute would see 60 at the least.
		if throttled := s.cloud.counted().throttled; throttled == 0 || throttled > 30 {
			t.Errorf("%d requests were throttled", throttled)
		}
	})
}

// Route 53 also limits changes a second, and takes no batch while it works on the last. These figures are the test's own.
func TestAFailOverOnASlowRoute53(t *testing.T) {
	for name, tt := range map[string]struct {
		operation    string
		limit        allowance
		globals, all time.Duration
	}{
		"2 s for a batch":      {"batches", allowance{most: 1, period: 2 * time.Second}, 5 * time.Second, time.Minute},
		"100 changes a second": {"changes", allowance{most: 100, period: time.Second}, time.Minute, 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFailOver(t, startRoute53(t, inMemory))
				f.cloud.rates[tt.operation] = &tt.limit
				globals, all := f.run(t)
				testbed.Must(t, errors.Join(within("the global names", globals, tt.globals), within("all names", all, tt.all)))
			})
		})
	}
}
