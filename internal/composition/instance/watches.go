package instance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// watch is a loop.Dynamic that may begin after a pause.
type watch struct {
	source  kind.Source
	dynamic atomic.Pointer[loop.Dynamic[object]]
	stop    func()
}

func startWatch(env *loop.Env, k kind.Whole[object], notBefore time.Time, handler func(loop.Change[object]), settled func(), alsoIn ...*census) *watch {
	w := &watch{source: k.Source()}
	stopped := make(chan struct{})
	w.stop = func() { close(stopped) }
	// Whoever is woken must find the watch in place.
	placed := make(chan struct{})
	start := func() {
		w.dynamic.Store(loop.Start(env.Cluster, k, func(c loop.Change[object]) { <-placed; handler(c) }, func() { <-placed; settled() }))
		close(placed)
	}
	if !time.Now().Before(notBefore) {
		start()
	}
	env.Go(func(ctx context.Context) {
		if w.dynamic.Load() == nil {
			signal.Sleep(ctx, time.Until(notBefore), stopped)
			start()
		}
		for _, c := range append(alsoIn, runningWatches) {
			c.add(w.source, 1)
			defer c.add(w.source, -1)
		}
		signal.Sleep(ctx, signal.Forever, stopped)
		w.dynamic.Load().Stop()
	})
	return w
}

// view returns the watch's objects. With an error they are not all there: errNotYet, or why the watch fails.
func (w *watch) view() (cache.View[object], error) {
	d := w.dynamic.Load()
	if d == nil {
		return cache.View[object]{}, errNotYet
	}
	err := d.Err()
	if errors.Is(err, cache.ErrUnsynced) {
		err = errNotYet
	}
	return d.View, err
}

// topic is some of a watch's objects: the members of an ApplySet, one object, or those that a selector matches.
type topic struct{ set, namespace, name, selector string }

// interest is a reason to wake a key.
type interest struct {
	source kind.Source
	topic  topic
}

// watches keeps children and referenced objects watched for as long as some instance has an interest in them.
type watches struct {
	env *loop.Env

	mu      sync.Mutex
	running map[kind.Source]*audience
	byKey   map[loop.Key]sets.Set[interest]
	schemas map[string]schemaVersion
}

// audience is a watch and whom it wakes.
type audience struct {
	*watch
	topics    map[topic]sets.Set[loop.Key]
	selectors map[topic]graph.Reference
}

func newWatches(env *loop.Env) *watches {
	return &watches{env: env, running: map[kind.Source]*audience{}, byKey: map[loop.Key]sets.Set[interest]{}, schemas: map[string]schemaVersion{}}
}

// A watch on a custom resource goes on under the schema that it began with: for some seconds after the CRD
// changes it drops new fields, and nothing brings new defaults to objects that it has already sent. So each
// version of a schema gets watches of its own, told apart by a selector that every object matches.
type schemaVersion struct {
	selector string
	changed  time.Time
}

// schemaLag is the time that API servers get to take up a changed CRD. They give no sign when they have.
const schemaLag = 500 * time.Millisecond

func (ws *watches) noteSchema(crd kind.Object, changed time.Time) {
	selector := fmt.Sprintf("!internal.flyball.io/schema-%.8s-%d", crd.GetUID(), crd.GetGeneration())
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.schemas[crd.GetName()].selector != selector {
		ws.schemas[crd.GetName()] = schemaVersion{selector, changed}
	}
}

// fresh returns the kind to watch for the resource's present schema, and when that watch may begin.
func (ws *watches) fresh(resource kind.Resource, scope kind.Scope) (_ kind.Whole[object], notBefore time.Time) {
	ws.mu.Lock()
	version := ws.schemas[resource.String()]
	ws.mu.Unlock()
	scope.Labels = strings.Trim(scope.Labels+","+version.selector, ",")
	return kind.Unstructured(resource).Only(scope), version.changed.Add(schemaLag)
}

// want wakes the key for changes to the topic from now on, and returns the watch's objects.
func (ws *watches) want(key loop.Key, resource kind.Resource, scope kind.Scope, t topic, ref graph.Reference) (interest, cache.View[object], error) {
	k, notBefore := ws.fresh(resource, scope)
	in := interest{k.Source(), t}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	a := ws.running[in.source]
	if a == nil {
		a = &audience{topics: map[topic]sets.Set[loop.Key]{}, selectors: map[topic]graph.Reference{}}
		a.watch = startWatch(ws.env, k, notBefore, func(c loop.Change[object]) { ws.announce(a, c) }, func() { ws.wakeAll(a) })
		ws.running[in.source] = a
	}
	if a.topics[t] == nil {
		a.topics[t] = sets.New[loop.Key]()
	}
	if ws.byKey[key] == nil {
		ws.byKey[key] = sets.New[interest]()
	}
	if ref.Selector != nil {
		a.selectors[t] = ref
	}
	a.topics[t].Insert(key)
	ws.byKey[key].Insert(in)
	view, err := a.view()
	return in, view, err
}

// keepOnly ends the key's other interests, and any watch that is then of interest to none.
func (ws *watches) keepOnly(key loop.Key, kept sets.Set[interest]) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for in := range ws.byKey[key] {
		if kept.Has(in) {
			continue
		}
		ws.byKey[key].Delete(in)
		a := ws.running[in.source]
		if a.topics[in.topic].Delete(key).Len() == 0 {
			delete(a.topics, in.topic)
			delete(a.selectors, in.topic)
		}
		if len(a.topics) == 0 {
			a.stop()
			delete(ws.running, in.source)
		}
	}
	if len(ws.byKey[key]) == 0 {
		delete(ws.byKey, key)
	}
}

func (ws *watches) announce(a *audience, change loop.Change[object]) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	wake := func(t topic) {
		for key := range a.topics[t] {
			change.Wake(key)
		}
	}
	for _, obj := range change.Both() {
		if set := setOf(obj); set != "" {
			wake(topic{set: set})
		}
		wake(topic{namespace: obj.GetNamespace(), name: obj.GetName()})
		for t, ref := range a.selectors {
			if ref.Matches(obj) {
				wake(t)
			}
		}
	}
}

func (ws *watches) wakeAll(a *audience) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, keys := range a.topics {
		for key := range keys {
			ws.env.Wake(key)
		}
	}
}

// setOf returns the id of the ApplySet that an object says it is part of.
func setOf(obj object) string {
	id, _, _ := unstructured.NestedString(obj.Object, "metadata", "labels", convention.PartOf)
	return id
}
