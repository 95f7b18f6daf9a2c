package batch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/internal/engine/fairqueue"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const latency = 250 * time.Millisecond

// provider is a Sender that notes what it is sent. Each answer takes the latency.
type provider struct {
	*Queue
	answer func(names []string) error

	mu       sync.Mutex
	requests [][]string
	times    []time.Time
	made     map[string]int
	failed   map[string]int
	answered map[string]int
}

// upTo is a limit of so many of the changes that change returns.
func upTo(changes int) zone.Size {
	return zone.Size{Additions: changes, Values: 1 << 20, Bytes: 1 << 20}
}

func newProvider(limit zone.Size, answer func(names []string) error) *provider {
	p := &provider{answer: answer, made: map[string]int{}, failed: map[string]int{}, answered: map[string]int{}}
	p.Queue = NewQueue(limit, p)
	return p
}

func accept([]string) error { return nil }

func (p *provider) Send(_ context.Context, changes []Change) error {
	var names []string
	for _, c := range changes {
		names = append(names, c.Name)
	}
	sent := time.Now()
	time.Sleep(latency)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests, p.times = append(p.requests, names), append(p.times, sent)
	if err := p.answer(names); err != nil {
		return err
	}
	for _, name := range names {
		p.made[name]++
	}
	return nil
}

func (p *provider) Failed(c Change, failures int)  { p.failed[c.Name] = failures }
func (p *provider) Answered(service fairqueue.Key) { p.answered[service.Name]++ }

// change creates a name, as in "web.eu", whose first label is its Service.
func change(name string, rank int) Change {
	service, _, _ := strings.Cut(name, ".")
	set := &zone.Set{Name: name, Type: zone.A, Values: []string{"192.0.2.1"}}
	return Change{Service: fairqueue.Key{Name: service}, Name: name, Rank: rank, Steps: []zone.Step{{New: set}}}
}

func (p *provider) give(service string, changes ...Change) []Outstanding {
	return p.Replace(fairqueue.Key{Name: service}, func() []Change { return changes })
}

// giveEach gives the Services s0, s1 and so on one change each.
func (p *provider) giveEach(services int) {
	for i := range services {
		name := fmt.Sprint("s", i)
		p.give(name, change(name, 0))
	}
}

// write runs the writers for an hour of the bubble's time, and calls meanwhile during their first requests.
func (p *provider) write(t *testing.T, writers int, meanwhile ...func()) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var running sync.WaitGroup
	for range writers {
		running.Go(func() { p.Write(ctx) })
	}
	synctest.Wait()
	for _, f := range meanwhile {
		f()
	}
	running.Wait()
}

func (p *provider) wasSent(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, names := range p.requests {
		got = append(got, strings.Join(names, " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

func refuse(cause error, bad ...string) func([]string) error {
	return func(names []string) error {
		if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(bad, name) }) {
			return cause
		}
		return nil
	}
}

func TestRequestsAreFilledByRankAndThenByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(upTo(3), accept)
		p.give("b", change("b.eu", 1), change("b", 0))
		p.give("a", change("a.eu", 1), change("a.us", 2), change("a", 0))
		p.give("b", change("b", 0), change("b.eu", 1))
		p.write(t, 1, func() { p.give("late", change("late", 0)) })
		p.wasSent(t, "b a b.eu", "late a.eu a.us")
		if left := p.Services(); len(left) > 0 || p.answered["a"] != 2 {
			t.Errorf("%v are left, and a heard of %d answers", left, p.answered["a"])
		}
	})
}

func TestEachMeasureLimitsARequest(t *testing.T) {
	const plenty = 1000
	for name, tt := range map[string]struct {
		limit zone.Size
		want  []string
	}{
		"additions":                   {zone.Size{Additions: 2, Deletions: plenty, Values: plenty, Bytes: plenty}, []string{"a b", "c"}},
		"deletions":                   {zone.Size{Additions: plenty, Deletions: 2, Values: plenty, Bytes: plenty}, []string{"a b", "c"}},
		"values, old and new":         {zone.Size{Additions: plenty, Deletions: plenty, Values: 5, Bytes: plenty}, []string{"a b", "c"}},
		"bytes, with a text's quotes": {zone.Size{Additions: plenty, Deletions: plenty, Values: plenty, Bytes: 41}, []string{"a b", "c"}},
		"exactly full":                {zone.Size{Additions: 3, Deletions: 3, Values: 6, Bytes: 42}, []string{"a b c"}},
		"a change over the limit":     {zone.Size{Additions: 1, Deletions: 1, Values: 1, Bytes: 1}, []string{"a", "b", "c"}},
		"no batches":                  {zone.Size{}, []string{"a", "b", "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newProvider(tt.limit, accept)
				for _, name := range []string{"a", "b", "c"} {
					c := change(name, 0)
					c.Steps[0].Old = &zone.Set{Name: name, Type: zone.TXT, Values: []string{"old"}}
					p.give(name, c)
				}
				p.write(t, 1)
				p.wasSent(t, tt.want...)
			})
		})
	}
}

func TestAServiceHasOneRequestAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newProvider(zone.Size{}, accept), time.Now()
		p.give("a", change("a", 0), change("a.eu", 1))
		p.give("b", change("b.eu", 2))
		p.write(t, 3)
		got := map[string]time.Duration{}
		for i, names := range p.requests {
			got[names[0]] = p.times[i].Sub(start)
		}
		if diff := cmp.Diff(map[string]time.Duration{"a": 0, "b.eu": 0, "a.eu": latency}, got); diff != "" {
			t.Errorf("sent after (-want +got):\n%s", diff)
		}
	})
}

func TestAChangeThatIsBeingSent(t *testing.T) {
	for name, tt := range map[string]struct {
		answer error
		next   []Change
		want   []string
	}{
		"is not repeated after a success":       {nil, []Change{change("a", 0)}, []string{"a"}},
		"is repeated after a throttle":          {zone.ErrThrottled, []Change{change("a", 0)}, []string{"a", "a"}},
		"is not repeated if no longer wanted":   {zone.ErrThrottled, nil, []string{"a"}},
		"waits for its Service after it failed": {zone.ErrConflict, []Change{change("a", 0)}, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				answers := []error{tt.answer, nil}
				p := newProvider(upTo(9), func([]string) (err error) {
					err, answers = answers[0], answers[1:]
					return err
				})
				p.give("a", change("a", 0))
				p.write(t, 1, func() {
					if outstanding := p.give("a", tt.next...); len(outstanding) != 1 {
						t.Errorf("outstanding during the request: %v", outstanding)
					}
				})
				p.wasSent(t, tt.want...)
				if outstanding := p.give("a"); len(outstanding) > 0 || len(p.Services()) > 0 {
					t.Errorf("outstanding after it: %v", outstanding)
				}
			})
		})
	}
}

func TestARefusedChangeIsFound(t *testing.T) {
	for name, tt := range map[string]struct {
		cause error
		want  []string
	}{
		"by its name": {fmt.Errorf("%w: [name='S5.', type='A'] exists, unlike xs1 and s2.eu", zone.ErrConflict), []string{"s0 s1 s2 s3 s4 s5 s6 s7", "s0 s1 s2 s3 s4 s6 s7"}},
		"by halving":  {zone.ErrRefused, []string{"s0 s1 s2 s3 s4 s5 s6 s7", "s0 s1 s2 s3", "s4 s5", "s4", "s5", "s6", "s7"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newProvider(upTo(9), refuse(tt.cause, "s5"))
				p.giveEach(8)
				p.write(t, 1)
				p.wasSent(t, tt.want...)
				if diff := cmp.Diff(map[string]int{"s5": 1}, p.failed); diff != "" {
					t.Errorf("failures (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestAFailingServiceSharesNoRequestAndHearsOnlyOfItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := fmt.Errorf("%w: bad and secret", zone.ErrRefused)
		p := newProvider(upTo(2), refuse(cause, "bad"))
		p.give("bad", change("bad", 0))
		p.give("a", change("a", 0))
		p.write(t, 1)
		if got := p.give("bad", change("bad", 0), change("bad.eu", 1)); got[0] != (Outstanding{Name: "bad", Failures: 1}) {
			t.Errorf("after a shared request: %+v", got)
		}
		p.giveEach(4)
		p.write(t, 1)
		p.wasSent(t, "bad a", "a", "bad", "s0 s1", "bad.eu", "s2 s3")
		if got := p.give("bad", Change{Name: "bad"}); got[0] != (Outstanding{Name: "bad", Failures: 2, Err: cause}) {
			t.Errorf("after a request of its own: %+v", got)
		}
	})
}

func TestIfEverythingIsRefusedEachChangeCostsOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(upTo(256), func([]string) error { return zone.ErrRefused })
		p.giveEach(256)
		p.write(t, 1)
		if len(p.requests) != 256+8 || len(p.failed) != 256 {
			t.Errorf("%d requests, %d failures", len(p.requests), len(p.failed))
		}
	})
}

func TestAnOutageIsNotSearchedAndRecoveryIsBatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(upTo(200), func([]string) error { return errors.New("connection refused") })
		p.giveEach(200)
		p.write(t, 1)
		if len(p.requests) != 1 || len(p.failed) != 200 {
			t.Errorf("%d requests, %d failures", len(p.requests), len(p.failed))
		}
		p.answer = accept
		p.giveEach(200)
		p.write(t, 1)
		if len(p.requests) != 1+4 || len(p.made) != 200 {
			t.Errorf("%d requests made %d changes", len(p.requests), len(p.made))
		}
	})
}

func TestThrottlingPausesAndThenShrinksRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(upTo(8), func(names []string) error {
			if len(names) > 2 {
				return zone.ErrThrottled
			}
			return nil
		})
		p.giveEach(4)
		p.write(t, 1, func() { p.give("urgent", change("urgent", -1)) })
		p.wasSent(t, "s0 s1 s2 s3", "urgent s0 s1 s2 s3", "urgent s0", "s1 s2 s3", "s1 s2 s3", "s1", "s2 s3")
		for i, least := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, 0, 100 * time.Millisecond} {
			if pause := p.times[i+1].Sub(p.times[i]) - latency; pause < least || pause > 2*least {
				t.Errorf("the pause after request %d is %v, want %v to twice that", i, pause, least)
			}
		}
		if len(p.failed) > 0 {
			t.Errorf("throttled changes have failed: %v", p.failed)
		}
	})
}

// Whatever the provider does, each good change is made once, and none is blamed for a refusal of another.
func TestGoodChangesGetPastBadOnes(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			// The names of each Service, and the cause for each that is bad.
			names, bad := map[string][]string{}, map[string]error{}
			indefinite := r.IntN(4) == 0
			for i := range 1 + r.IntN(30) {
				service := fmt.Sprint("s", i)
				for place := range 1 + r.IntN(4) {
					name := fmt.Sprint(service, ".", place)
					names[service] = append(names[service], name)
					causes := []error{zone.ErrRefused, fmt.Errorf("%w at %s", zone.ErrConflict, name)}
					if indefinite {
						causes = append(causes, errors.New("internal error"))
					}
					if r.IntN(12) == 0 {
						bad[name] = causes[r.IntN(len(causes))]
					}
				}
			}
			most := 1 + r.IntN(40)
			p := newProvider(upTo(most), func(sent []string) error {
				if len(sent) > most {
					t.Errorf("a request has %d changes, over the limit of %d", len(sent), most)
				}
				if r.IntN(5) == 0 {
					return zone.ErrThrottled
				}
				if i := slices.IndexFunc(sent, func(name string) bool { return bad[name] != nil }); i >= 0 {
					return bad[sent[i]]
				}
				return nil
			})
			readings := 1
			if indefinite {
				readings = 20
			}
			for range readings {
				for _, service := range slices.Sorted(maps.Keys(names)) {
					var changes []Change
					for rank, name := range names[service] {
						if p.made[name] == 0 {
							changes = append(changes, change(name, rank))
						}
					}
					p.give(service, changes...)
				}
				p.write(t, 1)
			}
			for _, name := range slices.Concat(slices.Collect(maps.Values(names))...) {
				blameless := indefinite || p.failed[name] == 0
				if bad[name] == nil && (p.made[name] != 1 || !blameless) {
					t.Fatalf("%s was made %d times and failed %d times; bad are %v", name, p.made[name], p.failed[name], bad)
				}
				if bad[name] != nil && p.failed[name] == 0 {
					t.Fatalf("%s never failed", name)
				}
			}
		})
	}
}
