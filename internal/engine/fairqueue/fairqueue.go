// Package fairqueue hands out keys to sync: each to one worker at a time, namespaces in turn, and
// fresh changes before the backlog.
package fairqueue

import (
	"context"
	"sync"
	"time"
)

// Key names what to sync.
type Key struct {
	// Kind tells keys apart in a controller that serves several kinds of thing. Most leave it empty.
	Kind            string
	Namespace, Name string
	// Cluster names the other cluster in which the object is to be synced. Most leave it empty.
	Cluster string
}

func (k Key) String() string {
	s := k.Name
	for _, prefix := range []string{k.Namespace, k.Kind} {
		if prefix != "" {
			s = prefix + "/" + s
		}
	}
	if k.Cluster != "" {
		s += " in " + k.Cluster
	}
	return s
}

// Priority says which line a key joins.
type Priority uint8

// The priorities, lowest first.
const (
	none Priority = iota
	Backlog
	Fresh
)

// backlogTurn keeps a steady stream of fresh changes from starving the backlog: it gets one turn in so many.
const backlogTurn = 10

// asidePerWorker bounds the syncs that have stepped aside.
const asidePerWorker = 15

// Queue is safe for concurrent use. A key is taken with Next, and comes back through Park and then Done.
type Queue struct {
	workers, perNamespace int
	observer              Observer
	wake                  chan struct{}

	mu      sync.Mutex
	entries map[Key]*entry
	lines   [Fresh + 1]line
	timers  map[Key]*timer
	working map[string]int
	// busy counts the keys that have a worker, and aside those that have given theirs up and are still being synced.
	busy, aside int
	turn        int
	closed      bool
}

// Observer hears of keys joining and leaving the lines.
type Observer interface {
	Queued()
	Dequeued(waited time.Duration)
}

type entry struct {
	key Key
	// wanted is the line that the key is in or, while it is taken, will join when it is done.
	wanted Priority
	taken  bool
	since  time.Time
	sync   syncState
}

// syncState says whether a key is being synced, and whether that counts against the workers.
type syncState uint8

const (
	notSyncing syncState = iota
	onWorker
	aside
)

type timer struct {
	*time.Timer
	due time.Time
}

// New returns a queue that lets so many keys be worked on at once. One namespace gets at most half of that.
func New(workers int, observer Observer) *Queue {
	return &Queue{
		workers: workers, perNamespace: (workers + 1) / 2, observer: observer, wake: make(chan struct{}, 1),
		entries: map[Key]*entry{}, timers: map[Key]*timer{}, working: map[string]int{},
	}
}

// Add asks for a sync of the key. Adding one that is waiting already only raises its priority.
func (q *Queue) Add(key Key, priority Priority) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	e := q.entries[key]
	if e == nil {
		e = &entry{key: key}
		q.entries[key] = e
	}
	if priority <= e.wanted {
		return
	}
	if e.wanted == none {
		e.since = time.Now()
		q.observer.Queued()
	}
	e.wanted = priority
	if !e.taken {
		q.lines[priority].push(e)
		q.signal()
	}
}

// AddAfter adds the key after a delay. Of several delays for one key the soonest counts.
func (q *Queue) AddAfter(key Key, delay time.Duration) {
	if delay <= 0 {
		q.Add(key, Fresh)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &timer{due: time.Now().Add(delay)}
	old := q.timers[key]
	dueSooner := old != nil && !t.due.Before(old.due)
	if q.closed || dueSooner {
		return
	}
	if old != nil {
		old.Stop()
	}
	q.timers[key] = t
	t.Timer = time.AfterFunc(delay, func() {
		q.mu.Lock()
		if q.timers[key] == t {
			delete(q.timers, key)
		}
		q.mu.Unlock()
		q.Add(key, Fresh)
	})
}

// Next blocks until a key may be worked on. It returns false once ctx has ended. One goroutine calls it.
func (q *Queue) Next(ctx context.Context) (Key, bool) {
	for ctx.Err() == nil {
		if key, ok := q.take(); ok {
			return key, true
		}
		select {
		case <-ctx.Done():
		case <-q.wake:
		}
	}
	return Key{}, false
}

func (q *Queue) take() (Key, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy >= q.workers {
		return Key{}, false
	}
	order := [...]Priority{Fresh, Backlog}
	if q.turn%backlogTurn == backlogTurn-1 {
		order = [...]Priority{Backlog, Fresh}
	}
	open := func(namespace string) bool { return q.working[namespace] < q.perNamespace }
	for _, priority := range order {
		for e := q.lines[priority].pop(open); e != nil; e = q.lines[priority].pop(open) {
			if e.taken || e.wanted != priority {
				continue // It has moved to the faster line.
			}
			q.observer.Dequeued(time.Since(e.since))
			e.wanted = none
			e.taken = true
			e.sync = onWorker
			q.working[e.key.Namespace]++
			q.busy++
			q.turn++
			return e.key, true
		}
	}
	return Key{}, false
}

// StepAside lets another key have the worker of a taken key, whose sync goes on but is slow.
func (q *Queue) StepAside(key Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[key]
	if e == nil || e.sync != onWorker || q.aside >= q.workers*asidePerWorker {
		return
	}
	e.sync = aside
	q.aside++
	q.freeWorker(key)
}

// Park ends the sync of a taken key. The key is not handed out again until Done.
func (q *Queue) Park(key Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[key]
	if e == nil {
		return
	}
	if e.sync == aside {
		q.aside--
	} else {
		q.freeWorker(key)
	}
	e.sync = notSyncing
}

func (q *Queue) freeWorker(key Key) {
	q.busy--
	q.working[key.Namespace]--
	if q.working[key.Namespace] == 0 {
		delete(q.working, key.Namespace)
	}
	q.signal()
}

// Done returns a parked key. If it was added meanwhile, it joins the back of its namespace's line.
func (q *Queue) Done(key Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[key]
	if e == nil {
		return
	}
	e.taken = false
	if e.wanted == none {
		delete(q.entries, key)
		return
	}
	q.lines[e.wanted].push(e)
	q.signal()
}

// Idle reports whether no key is waiting or taken. Delayed keys do not count.
func (q *Queue) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.entries) == 0
}

// Close drops every key and timer.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for _, t := range q.timers {
		t.Stop()
	}
	for _, e := range q.entries {
		if e.wanted != none {
			q.observer.Dequeued(time.Since(e.since))
		}
	}
	q.entries, q.timers, q.lines = nil, nil, [Fresh + 1]line{}
}

func (q *Queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}
