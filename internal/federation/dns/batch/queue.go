package batch

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flyball-io/flyball/internal/engine/fairqueue"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Change is what is to be done at one name. It is never divided between requests.
type Change struct {
	Service fairqueue.Key
	Name    string
	// Rank orders changes, lowest first.
	Rank int
	// Steps is empty while it is not known what the name holds. The change then keeps its place and its failures.
	Steps []zone.Step
}

// Outstanding is a change that has not been made yet.
type Outstanding struct {
	Name string
	// Failures counts its failures in a row.
	Failures int
	// Err is why it last failed. A refusal of a shared request is not given, as it may tell of other Services.
	Err error
}

// Queue holds the changes that wait for a provider. It is safe for concurrent use.
type Queue struct {
	limit   zone.Size
	sender  Sender
	changed signal.Change

	mu       sync.Mutex
	services map[fairqueue.Key]*backlog
	arrivals int
	// sound is the lane of the Services that have no failed change, and failing that of the others.
	sound, failing lane
	// last is the lane of the last request.
	last *lane
	// throttles counts the throttled requests in a row. The next goes at resume, with at most throttledSize changes.
	throttles, throttledSize int
	resume                   time.Time
}

// backlog is one Service's changes.
type backlog struct {
	// entries is in the order of compare.
	entries []*entry
	// failing means that one of them has failed.
	failing bool
	// busy means that a request with one of them is under way. A second could overtake it, or take every writer.
	busy bool
}

type entry struct {
	Change
	arrival  int
	failures int
	err      error
	sending  bool
}

func compare(a, b *entry) int {
	return cmp.Or(a.Rank-b.Rank, a.failures-b.failures, a.arrival-b.arrival)
}

// NewQueue returns a queue whose requests keep to the limit.
func NewQueue(limit zone.Size, sender Sender) *Queue {
	return &Queue{
		limit: limit, sender: sender, services: map[fairqueue.Key]*backlog{},
		sound: lane{size: unlimited}, failing: lane{size: 1}, throttledSize: unlimited,
	}
}

// Replace makes what changes returns the Service's changes, and returns those that are outstanding, with any that are being sent.
// No request starts or ends while changes runs, so the zone that it sees is the one that its steps will meet. It must not block.
func (q *Queue) Replace(service fairqueue.Key, changes func() []Change) []Outstanding {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := cmp.Or(q.services[service], &backlog{})
	earlier := map[string]*entry{}
	for _, e := range b.entries {
		earlier[e.Name] = e
	}
	b.entries = nil
	for _, change := range changes() {
		e := earlier[change.Name]
		delete(earlier, change.Name)
		if e == nil {
			q.arrivals++
			e = &entry{arrival: q.arrivals}
		}
		e.Change = change
		b.entries = append(b.entries, e)
	}
	for _, e := range earlier {
		if e.sending {
			e.Steps = nil // It is no longer wanted, and must not be sent again.
			b.entries = append(b.entries, e)
		}
	}
	q.store(service, b)

	var outstanding []Outstanding
	for _, e := range b.entries {
		outstanding = append(outstanding, Outstanding{Name: e.Name, Failures: e.failures, Err: e.err})
	}
	return outstanding
}

// store follows every change of a backlog.
func (q *Queue) store(service fairqueue.Key, b *backlog) {
	if len(b.entries) == 0 {
		delete(q.services, service)
		return
	}
	slices.SortFunc(b.entries, compare)
	b.failing = slices.ContainsFunc(b.entries, func(e *entry) bool { return e.failures > 0 })
	q.services[service] = b
	q.changed.Notify()
}

// Services returns those with an outstanding change.
func (q *Queue) Services() []fairqueue.Key {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.services))
}
