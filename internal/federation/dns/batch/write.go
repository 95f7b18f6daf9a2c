package batch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/fairqueue"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
	"github.com/flyball-io/flyball/kit"
)

// Sender connects a Queue to the provider and to the Services. All methods but Send must neither block nor use the Queue.
type Sender interface {
	// Send makes the changes in one request, and fails as zone.Provider's Apply does. Once it has succeeded, Replace must
	// be given only steps that start from its result.
	Send(ctx context.Context, changes []Change) error
	// Failed says that a change has failed, perhaps in part, so many times in a row.
	Failed(change Change, failures int)
	// Answered says that a request with a change of the Service has ended, so that it is time to Replace them.
	Answered(service fairqueue.Key)
}

// Write sends one request after another until the context ends. Several may run side by side.
func (q *Queue) Write(ctx context.Context) {
	for ctx.Err() == nil {
		changed := q.changed.Next()
		r, pause := q.take()
		if r == nil {
			signal.Sleep(ctx, pause, changed)
			continue
		}
		err := q.sender.Send(ctx, r.changes)
		if ctx.Err() == nil {
			q.conclude(r, err)
		}
	}
}

// conclude acts on the provider's answer to a request.
func (q *Queue) conclude(r *request, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.release(r, err == nil)
	if errors.Is(err, zone.ErrThrottled) {
		q.backOff(len(r.entries), err)
		return
	}
	q.throttles = 0
	q.throttledSize = unlimited

	refused := errors.Is(err, zone.ErrConflict) || errors.Is(err, zone.ErrRefused)
	switch {
	case err == nil:
		r.lane.accepted(len(r.entries))
	case !refused || len(r.entries) == 1:
		q.fail(r.lane, r.entries, err)
	default:
		if culprits := named(err, r.entries); len(culprits) > 0 {
			q.fail(r.lane, culprits, nil)
		} else {
			r.lane.refused(len(r.entries))
		}
	}
}

// backOff follows a throttled request of so many changes. A first throttle is more likely for the number of requests,
// and smaller ones would only add to that.
func (q *Queue) backOff(changes int, err error) {
	q.throttles++
	q.resume = time.Now().Add(zone.Pause(q.throttles))
	if q.throttles > 1 && !errors.Is(err, zone.ErrBusy) {
		q.throttledSize = max(1, changes/2)
	}
}

// fail charges the entries with a failure. If err is nil, they keep the cause that they had.
func (q *Queue) fail(l *lane, entries []*entry, err error) {
	l.found()
	q.failing.size = 1
	for _, e := range entries {
		e.failures++
		e.Steps = nil
		if err != nil {
			e.err = err
		}
		q.sender.Failed(e.Change, e.failures)
	}
}

// release ends a request. Its changes stay in line unless they were made.
func (q *Queue) release(r *request, made bool) {
	services := sets.New[fairqueue.Key]()
	for _, change := range r.changes {
		services.Insert(change.Service)
	}
	for service := range services {
		b := q.services[service]
		b.busy = false
		if made {
			b.entries = slices.DeleteFunc(b.entries, func(e *entry) bool { return e.sending })
		}
		for _, e := range b.entries {
			e.sending = false
		}
		q.store(service, b)
		q.sender.Answered(service)
	}
}

// named returns the entries with a record that the error's text names. Services say which change they refuse only in
// words, and promise no format, so this is a short cut that halving does without.
func named(err error, entries []*entry) []*entry {
	outsideName := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	}
	words := sets.New[string]()
	for word := range strings.FieldsFuncSeq(err.Error(), outsideName) {
		words.Insert(zone.Canonical(word))
	}
	return kit.Filter(entries, func(e *entry) bool {
		return words.Has(e.Name) || slices.ContainsFunc(e.Steps, func(step zone.Step) bool { return words.Has(step.Subject().Name) })
	})
}
