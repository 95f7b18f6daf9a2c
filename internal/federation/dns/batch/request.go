package batch

import (
	"time"

	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// request is the changes that go to the provider together.
type request struct {
	lane    *lane
	entries []*entry
	// changes is what the entries held when it was filled.
	changes []Change
}

// take returns the next request or, if there is none, how long to wait unless the queue changes.
func (q *Queue) take() (*request, time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if pause := time.Until(q.resume); pause > 0 {
		return nil, pause
	}
	turns := []*lane{&q.sound, &q.failing}
	if q.last == &q.sound {
		turns = []*lane{&q.failing, &q.sound}
	}
	for _, l := range turns {
		r := q.fill(l)
		if len(r.entries) == 0 {
			continue
		}
		for _, e := range r.entries {
			q.services[e.Service].busy = true
		}
		q.last = l
		return r, 0
	}
	return nil, signal.Forever
}

// fill takes the lane's first changes for as long as they fit. The very first goes whatever its size.
func (q *Queue) fill(l *lane) *request {
	r := &request{lane: l}
	most := min(l.size, q.throttledSize)
	if q.limit == (zone.Size{}) {
		most = 1
	}
	var size zone.Size
	for len(r.entries) < most {
		e := q.first(l)
		if e == nil {
			break
		}
		size = size.With(e.Steps)
		if len(r.entries) > 0 && !size.Within(q.limit) {
			break
		}
		e.sending = true
		r.entries = append(r.entries, e)
		r.changes = append(r.changes, e.Change)
	}
	return r
}

// first returns the most urgent of the lane's changes that can be sent, or nil.
func (q *Queue) first(l *lane) (first *entry) {
	failing := l == &q.failing
	for _, b := range q.services {
		if b.busy || b.failing != failing {
			continue
		}
		e := b.next()
		if e == nil {
			continue
		}
		if first == nil || compare(e, first) < 0 {
			first = e
		}
	}
	return first
}

func (b *backlog) next() *entry {
	for _, e := range b.entries {
		if !e.sending && len(e.Steps) > 0 {
			return e
		}
	}
	return nil
}
