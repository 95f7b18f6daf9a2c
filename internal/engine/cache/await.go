package cache

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Expectation is something that a store has yet to show. The zero value asks for proof that the
// store has caught up with the server; such proof also meets every earlier expectation.
type Expectation struct {
	// version must have been reached, and then met, if set, must hold for the object of this name.
	version uint64
	name    name
	met     func(cached kind.Object, version uint64) bool
}

func (e Expectation) wantsProof() bool { return e.version == 0 && e.met == nil }

// Written expects the store to show a write that the server answered with obj.
func (s *Store) Written(obj kind.Object) Expectation {
	written := kind.Version(obj.GetResourceVersion())
	selected, known := s.selects(obj)
	switch {
	case written == 0 || !known:
		return Expectation{}
	case !selected:
		// The watch shows this write only if it takes the object out of the store.
		return Expectation{name: nameOf(obj), met: func(cached kind.Object, version uint64) bool { return cached == nil || version >= written }}
	case obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0:
		// Removing the last finalizer deletes the object, and is answered with the version before.
		uid := obj.GetUID()
		mustGo := kind.Finalized(obj)
		return Expectation{version: written, name: nameOf(obj), met: func(cached kind.Object, _ uint64) bool {
			if cached == nil || cached.GetUID() != uid {
				return true
			}
			return len(cached.GetFinalizers()) == 0 && !mustGo
		}}
	}
	return Expectation{version: written}
}

// Deleted expects the store to show obj gone or terminating. Most deletes are answered with no version.
func (s *Store) Deleted(obj kind.Object) Expectation {
	uid := obj.GetUID()
	e := Expectation{name: nameOf(obj), met: func(cached kind.Object, _ uint64) bool {
		return cached == nil || cached.GetUID() != uid || cached.GetDeletionTimestamp() != nil
	}}
	if selected, _ := s.selects(obj); selected {
		// Absence means nothing until the store has shown the object at all.
		e.version = kind.Version(obj.GetResourceVersion())
	}
	return e
}

// selects reports whether obj belongs in the store. known is false if that depends on a field not read here.
func (s *Store) selects(obj kind.Object) (selected, known bool) {
	if !s.source.Scoped() {
		return true, true
	}
	byLabel, labelErr := labels.Parse(s.source.Labels)
	byField, fieldErr := fields.ParseSelector(s.source.Fields)
	if labelErr != nil || fieldErr != nil {
		return false, false
	}
	otherNamespace := s.source.Namespace != "" && s.source.Namespace != obj.GetNamespace()
	if otherNamespace || !byLabel.Matches(labels.Set(obj.GetLabels())) {
		return false, true
	}
	values := kind.SelectableFields(obj)
	if slices.ContainsFunc(byField.Requirements(), func(r fields.Requirement) bool { return !values.Has(r.Field) }) {
		return false, false
	}
	return byField.Matches(values), true
}

// Await calls done once the store has met every expectation, or ctx has ended. There is no time-out.
// done may run on the watch, so it must not block; and Await must not be called from a Handler.
func (s *Store) Await(ctx context.Context, done func(), expectations ...Expectation) {
	done = sync.OnceFunc(done)
	stop := context.AfterFunc(ctx, done)
	var open atomic.Int64
	open.Store(int64(len(expectations)) + 1)
	one := func() {
		if open.Add(-1) == 0 {
			stop()
			done()
		}
	}
	s.delivery.Lock()
	for _, e := range expectations {
		s.waiters.last++
		s.waiters.place(s, &waiter{Expectation: e, number: s.waiters.last, since: time.Now(), done: one})
	}
	s.delivery.Unlock()
	one()
}

// Wait blocks until the store has met the expectation.
func (s *Store) Wait(ctx context.Context, e Expectation) error {
	met := make(chan struct{})
	s.Await(ctx, func() { close(met) }, e)
	<-met
	return ctx.Err()
}

// CatchUp blocks until the store shows everything that the server held when it was called.
func (s *Store) CatchUp(ctx context.Context) error { return s.Wait(ctx, Expectation{}) }

// CatchUpTo is CatchUp for what the server held at an earlier time. The zero time means now.
func (s *Store) CatchUpTo(ctx context.Context, when time.Time) error {
	if when.IsZero() || s.rebuild.Load() {
		return s.CatchUp(ctx)
	}
	if listed := s.listed.Load(); listed != nil && listed.After(when) {
		return ctx.Err()
	}
	return s.CatchUp(ctx)
}

// Filled blocks until the store has been listed once.
func (s *Store) Filled(ctx context.Context) error { return s.Wait(ctx, Expectation{version: 1}) }

type waiter struct {
	Expectation
	number uint64
	since  time.Time
	done   func()
}

// waiters are the unmet expectations of a store, each filed under what it waits for. Store.delivery guards them.
type waiters struct {
	last       uint64
	forProof   []*waiter
	forVersion []*waiter // ascending
	forObject  map[name][]*waiter
}

// place releases the waiter if its expectation is met, and otherwise files it.
func (ws *waiters) place(s *Store, w *waiter) {
	switch {
	case w.wantsProof():
		ws.forProof = append(ws.forProof, w)
		s.interrupt()
	case s.version < w.version:
		i, _ := slices.BinarySearchFunc(ws.forVersion, w.version, func(other *waiter, v uint64) int { return cmp.Compare(other.version, v) })
		ws.forVersion = slices.Insert(ws.forVersion, i, w)
	case w.met != nil && !w.met(s.get(w.name), s.version):
		if ws.forObject == nil {
			ws.forObject = map[name][]*waiter{}
		}
		ws.forObject[w.name] = append(ws.forObject[w.name], w)
	default:
		w.done()
	}
}

// advance looks again at the waiters that a new version or a change to one object may have satisfied.
func (ws *waiters) advance(s *Store, changed name) {
	due := ws.forObject[changed]
	delete(ws.forObject, changed)
	for len(ws.forVersion) > 0 && ws.forVersion[0].version <= s.version {
		due = append(due, ws.forVersion[0])
		ws.forVersion[0] = nil
		ws.forVersion = ws.forVersion[1:]
	}
	for _, w := range due {
		ws.place(s, w)
	}
}

func (ws *waiters) all() []*waiter {
	all := slices.Concat(ws.forProof, ws.forVersion)
	for _, some := range ws.forObject {
		all = append(all, some...)
	}
	return all
}

// mark returns the number of the newest waiter, and whether any wants proof.
func (s *Store) mark() (mark uint64, wanted bool) {
	s.delivery.Lock()
	defer s.delivery.Unlock()
	return s.waiters.last, len(s.waiters.forProof) > 0
}

// proveCurrent releases the waiters up to the mark, which came before the store last asked the server.
func (s *Store) proveCurrent(mark uint64) {
	s.delivery.Lock()
	defer s.delivery.Unlock()
	all := s.waiters.all()
	s.waiters = waiters{last: s.waiters.last}
	for _, w := range all {
		if w.number <= mark {
			w.done()
		} else {
			s.waiters.place(s, w)
		}
	}
}

// suspectOverdue asks for proof when a write has gone unseen for long, in case the watch has stalled.
func (s *Store) suspectOverdue() {
	s.delivery.Lock()
	defer s.delivery.Unlock()
	if slices.ContainsFunc(s.waiters.all(), func(w *waiter) bool { return time.Since(w.since) > suspectAfter }) {
		s.waiters.place(s, &waiter{since: time.Now(), done: func() {}})
	}
}
