package propagation

import (
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/kit"
)

// gather is how long a change in one member waits for those in others, so that they share a write to the hub.
const gather = 50 * time.Millisecond

// link is the connection to a ready member. Each of its watches starts when it is first needed.
type link struct {
	*loop.Cluster
	c          *controller
	member, id string
	disconnect func()
	waiting    func() *loop.Dynamic[*corev1.Pod]
	endpoints  func() *loop.Dynamic[*discoveryv1.EndpointSlice]

	// Each kind has watches of its own, and is their only user.
	copies reconcile.WatchSet[*hubKind, *hubKind, *copyWatch]
	// foreign watches the member's own objects of a kind, once one of them has been in the way.
	foreign reconcile.WatchSet[*hubKind, *hubKind, *loop.Dynamic[kind.Object]]

	mu sync.Mutex
	// delivered is when an order was last carried out.
	delivered time.Time
}

func (l *link) noteDelivery() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delivered = time.Now()
}

// lastDelivery is zero if there has been none. The link may be nil.
func (l *link) lastDelivery() time.Time {
	if l == nil {
		return time.Time{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.delivered
}

type copyWatch struct {
	*loop.Dynamic[*kinds.Object]
	started time.Time
}

func (c *controller) connect(member, id string, config *rest.Config) (*link, error) {
	remote, disconnect, err := c.env.Connect(id, config)
	if err != nil {
		return nil, err
	}
	l := &link{Cluster: remote, c: c, member: member, id: id, disconnect: disconnect}
	l.waiting = sync.OnceValue(func() *loop.Dynamic[*corev1.Pod] {
		return loop.Start(remote, kind.Pod.Only(kind.Scope{Fields: "spec.nodeName="}), c.waitingPodChanged, func() {
			for _, k := range c.world.Load().kinds {
				if k.Division == kinds.Replicas {
					c.wakeKind(k)
				}
			}
		})
	})
	l.endpoints = sync.OnceValue(func() *loop.Dynamic[*discoveryv1.EndpointSlice] {
		return loop.Start(remote, kind.EndpointSlice, c.endpointsChanged, func() { c.wakeKind(c.world.Load().kinds[kinds.Services]) })
	})
	return l, nil
}

func (l *link) copiesOf(k *hubKind) *copyWatch {
	return l.copies.Use(k, k, func() *copyWatch {
		ours := kind.Unstructured(k.resource).Only(kind.Scope{Labels: kinds.HubLabel + "=" + l.c.hubID})
		changed := func(change loop.Change[*kinds.Object]) {
			if change.WakeAfter(k.key(change.Object()), gather); k.name == kinds.Namespaces && change.Added() {
				l.c.wakeContents(change.New.GetName(), l.member)
			}
		}
		settled := func() {
			if l.c.wakeKind(k); k.name == kinds.Namespaces {
				for _, ns := range k.in("") {
					l.c.wakeContents(ns.GetName(), l.member)
				}
			}
		}
		return &copyWatch{loop.Start(l.Cluster, ours, changed, settled), time.Now()}
	})
}

func (l *link) watchForeign(k *hubKind) {
	l.foreign.Use(k, k, func() *loop.Dynamic[kind.Object] {
		theirs := kind.Metadata(k.resource).Only(kind.Scope{Labels: kinds.HubLabel + "!=" + l.c.hubID})
		return loop.Start(l.Cluster, theirs, func(change loop.Change[kind.Object]) {
			if key := k.key(change.Object()); change.Deleted() && k.get(key.Namespace, key.Name) != nil {
				change.Wake(key)
			}
		}, func() { l.c.wakeKind(k) })
	})
}

// taken reports whether the member is known to have an object of its own under the name.
func (l *link) taken(k *hubKind, key loop.Key) (taken bool) {
	for _, w := range l.foreign.UsedBy(k) {
		_, taken = w.Get(key.Namespace, key.Name)
	}
	return taken
}

// stop ends the watches of a kind. The link may be nil.
func (l *link) stop(k *hubKind) {
	if l == nil {
		return
	}
	l.copies.Release(k)
	l.foreign.Release(k)
}

// sighting is what can be seen of an object in one member.
type sighting struct {
	*site
	// err is why nothing can be seen. Only if it is nil does a nil copy mean that there is none.
	err  error
	copy *kinds.Object
	// expected, if it is ahead, is until when the member's watch can be taken to be just starting.
	expected time.Time
}

var (
	errUnreachable = errors.New("unreachable")
	errConnecting  = errors.New("connecting")
)

func (s *site) look(k *hubKind, key loop.Key) sighting {
	switch {
	case !s.Ready:
		return sighting{site: s, err: errUnreachable}
	case s.link == nil:
		return sighting{site: s, err: errConnecting, expected: s.noticed.Add(patience)}
	}
	w := s.link.copiesOf(k)
	if err := w.Err(); errors.Is(err, cache.ErrUnsynced) {
		return sighting{site: s, err: errConnecting, expected: w.started.Add(patience)}
	} else if err != nil {
		return sighting{site: s, err: err}
	}
	obj, _ := w.Get(key.Namespace, key.Name)
	return sighting{site: s, copy: obj}
}

// unschedulableSince returns when the scheduler gave up on the pod, if it has.
func unschedulableSince(pod *corev1.Pod) (time.Time, bool) {
	c := kit.PodCondition(pod, corev1.PodScheduled)
	if c == nil || c.Status != corev1.ConditionFalse || c.Reason != corev1.PodReasonUnschedulable || !kit.PodActive(pod) {
		return time.Time{}, false
	}
	return c.LastTransitionTime.Time, true
}

func (c *controller) waitingPodChanged(change loop.Change[*corev1.Pod]) {
	if change.Replay || !slices.ContainsFunc(change.Both(), func(pod *corev1.Pod) bool { _, stuck := unschedulableSince(pod); return stuck }) {
		return
	}
	pod := change.Object()
	for _, k := range c.world.Load().kinds {
		if k.Division != kinds.Replicas {
			continue
		}
		for _, obj := range k.in(pod.Namespace) {
			required, _, _ := unstructured.NestedStringMap(obj.Object, "spec", "selector", "matchLabels")
			if labels.ValidatedSetSelector(required).Matches(labels.Set(pod.Labels)) {
				change.WakeAfter(k.key(obj), gather)
			}
		}
	}
}

// stuck counts the workload's pods that have been unschedulable since the time, and returns when the next one will have been.
func (l *link) stuck(workload *kinds.Object, since time.Time) (n int64, wait time.Duration) {
	var spec metav1.LabelSelector
	fields, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return 0, 0
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil {
		return 0, 0
	}
	for _, pod := range l.waiting().Select(workload.GetNamespace(), selector) {
		at, stuck := unschedulableSince(pod)
		switch left := at.Sub(since); {
		case !stuck:
		case left <= 0:
			n++
		case wait == 0 || left < wait:
			wait = left
		}
	}
	return n, wait
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
}

func (c *controller) endpointsChanged(change loop.Change[*discoveryv1.EndpointSlice]) {
	for _, slice := range change.Both() {
		key := loop.Key{Kind: kinds.Services, Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		if hasReadyEndpoint(slice) && c.world.Load().kinds[kinds.Services].get(key.Namespace, key.Name) != nil {
			change.WakeAfter(key, gather)
		}
	}
}

// serving reports whether the Service has a ready endpoint, if that can be seen.
func (l *link) serving(service loop.Key) (serving, known bool) {
	w := l.endpoints()
	known = w.Err() == nil
	named := labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	return slices.ContainsFunc(w.Select(service.Namespace, named), hasReadyEndpoint), known
}
