package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

var cachedObjects = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
	Name: "flyball_cached_objects", Help: "Objects in the cache, by resource and form.",
}, []string{"resource", "form"})

// ErrUnsynced is the state of a store whose first list has neither ended nor failed.
var ErrUnsynced = errors.New("not listed yet")

type name struct{ namespace, name string }

func nameOf(obj kind.Object) name { return name{obj.GetNamespace(), obj.GetName()} }

// Store is the watched copy of one source's objects. They are shared: copy one before changing it.
type Store struct {
	conn   *wire.Conn
	source kind.Source
	gauge  prometheus.Gauge
	// kick tells the watch that someone wants it to prove itself current.
	kick chan struct{}
	// listed is when the last list that the store took in began.
	listed atomic.Pointer[time.Time]
	// rebuild is set from a call of Cache.Rebuild until the watch has heard of it.
	rebuild atomic.Bool
	// polled is set while the server answers that it has no watch verb.
	polled atomic.Bool

	// delivery is held while a change is applied and announced, so that a waiter is released
	// only after every subscriber has heard of the change.
	delivery    sync.Mutex
	subscribers []*subscriber
	waiters     waiters
	version     uint64

	mu        sync.RWMutex
	objects   map[string]map[string]kind.Object
	count     int
	indexes   map[indexID]*index
	err       error
	observers map[*func()]struct{}
	// checksums is used by the follower alone.
	checksums checksums
	// Only the follower changes undecodable, and so reads it without mu.
	undecodable map[name]*wire.Undecodable
}

type subscriber struct {
	ctx     context.Context
	handler Handler
}

// Handler hears of a change: old is nil for a new object and current is nil for a deleted one.
// replay marks objects that were there already. It runs on the watch, so it must not block.
type Handler func(old, current kind.Object, replay bool)

func newStore(conn *wire.Conn, source kind.Source) *Store {
	return &Store{
		conn:        conn,
		source:      source,
		gauge:       cachedObjects.WithLabelValues(source.String(), source.Form.String()),
		kick:        make(chan struct{}, 1),
		objects:     map[string]map[string]kind.Object{},
		indexes:     map[indexID]*index{},
		observers:   map[*func()]struct{}{},
		err:         ErrUnsynced,
		checksums:   newChecksums(),
		undecodable: map[name]*wire.Undecodable{},
	}
}

// interrupt ends the present watch, so that the follower looks at what is asked of it.
func (s *Store) interrupt() {
	select {
	case s.kick <- struct{}{}:
	default:
	}
}

// Source returns what the store watches.
func (s *Store) Source() kind.Source { return s.source }

// Err is nil while the store is following the server. Otherwise what it holds may be old or incomplete.
func (s *Store) Err() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.err
}

// Observe calls changed whenever Err, Polled or Undecodable changes, until ctx ends. It must not block.
func (s *Store) Observe(ctx context.Context, changed func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers[&changed] = struct{}{}
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.observers, &changed)
	})
}

func (s *Store) setErr(err error) {
	if err != nil {
		err = fmt.Errorf("cannot list and watch %s: %w", s.source.Resource, err)
	}
	s.mu.Lock()
	same := fmt.Sprint(err) == fmt.Sprint(s.err)
	s.err = err
	s.mu.Unlock()
	if !same {
		s.notify()
	}
}

func (s *Store) notify() {
	s.mu.RLock()
	observers := slices.Collect(maps.Keys(s.observers))
	s.mu.RUnlock()
	for _, changed := range observers {
		(*changed)()
	}
}

// Subscribe replays the present objects to the handler, and then passes it every change until ctx ends.
func (s *Store) Subscribe(ctx context.Context, handler Handler) {
	sub := &subscriber{ctx: ctx, handler: handler}
	s.delivery.Lock()
	defer s.delivery.Unlock()
	for _, obj := range NewView[kind.Object](s).All() {
		handler(nil, obj, true)
	}
	s.subscribers = append(s.subscribers, sub)
	context.AfterFunc(ctx, func() {
		s.delivery.Lock()
		defer s.delivery.Unlock()
		s.subscribers = slices.DeleteFunc(s.subscribers, func(other *subscriber) bool { return other == sub })
	})
}

// AwaitHandlers returns once no handler is running.
func (s *Store) AwaitHandlers() {
	s.delivery.Lock()
	defer s.delivery.Unlock()
}

func (s *Store) get(n name) kind.Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.objects[n.namespace][n.name]
}

func (s *Store) size() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.count
}

type change struct{ old, current kind.Object }

// apply takes in one watch event. obj is nil for a deletion, which subscribers hear of with the
// object as the store last held it.
func (s *Store) apply(n name, obj kind.Object, version uint64) {
	s.delivery.Lock()
	defer s.delivery.Unlock()
	s.mu.Lock()
	old := s.put(n, obj)
	s.mu.Unlock()
	s.announce(change{old, obj})
	s.version = version
	s.waiters.advance(s, n)
}

// bookmark notes that the watch has shown everything up to a version.
func (s *Store) bookmark(version uint64) {
	s.delivery.Lock()
	defer s.delivery.Unlock()
	s.version = version
	s.waiters.advance(s, name{})
}

// replace takes in a whole list at once, so that no reader sees half of it.
func (s *Store) replace(listed map[name]kind.Object, version uint64) {
	s.delivery.Lock()
	defer s.delivery.Unlock()
	var changes []change
	s.mu.Lock()
	for _, objects := range s.objects {
		for _, old := range objects {
			if obj := listed[nameOf(old)]; obj == nil || obj.GetUID() != old.GetUID() {
				changes = append(changes, change{old: s.put(nameOf(old), nil)})
			}
		}
	}
	for n, obj := range listed {
		if s.objects[n.namespace][n.name] != obj {
			changes = append(changes, change{s.put(n, obj), obj})
		}
	}
	s.mu.Unlock()
	for _, c := range changes {
		s.announce(c)
	}
	s.version = version
}

func (s *Store) announce(c change) {
	if c.old == nil && c.current == nil {
		return
	}
	for _, sub := range s.subscribers {
		if sub.ctx.Err() == nil {
			sub.handler(c.old, c.current, false)
		}
	}
}

// put stores or, given nil, removes an object, and returns the one that it displaces. The caller holds mu.
func (s *Store) put(n name, obj kind.Object) kind.Object {
	objects := s.objects[n.namespace]
	old := objects[n.name]
	s.checksums.replace(old, obj)
	before := len(objects)
	switch {
	case obj == nil:
		delete(objects, n.name)
		if len(objects) == 0 {
			delete(s.objects, n.namespace)
		}
	case objects == nil:
		objects = map[string]kind.Object{n.name: obj}
		s.objects[n.namespace] = objects
	default:
		objects[n.name] = obj
	}
	s.count += len(objects) - before
	s.gauge.Add(float64(len(objects) - before))
	for _, ix := range s.indexes {
		ix.remove(old)
		ix.add(obj)
	}
	return old
}
