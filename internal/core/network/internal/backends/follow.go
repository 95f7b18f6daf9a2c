package backends

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/kit"
)

// Follower turns changes to Services and pods into syncs of the Services that they bear on.
type Follower struct {
	Pending     *Pending
	batchPeriod time.Duration
	services    cache.View[*corev1.Service]
	selectors   kit.SelectorIndex
}

// NewFollower returns a Follower that holds each change to a pod back for batchPeriod, which may be zero.
func NewFollower(env *loop.Env, batchPeriod time.Duration) *Follower {
	return &Follower{Pending: NewPending(env), batchPeriod: batchPeriod, services: loop.Cached(env, kind.Service)}
}

// ServiceChanged is the handler for Services.
func (f *Follower) ServiceChanged(change loop.Change[*corev1.Service]) {
	service := change.Object()
	key := loop.KeyOf(service)
	if selector, ok := Selector(service); !ok || change.Deleted() {
		f.selectors.Delete(key.Namespace, key.Name)
	} else if change.Added() || change.Old.Spec.Type != service.Spec.Type || !maps.Equal(change.Old.Spec.Selector, service.Spec.Selector) {
		f.selectors.Set(key.Namespace, key.Name, selector)
	}
	// An edit of the selector, the ports or publishNotReadyAddresses can withdraw endpoints, and edits are rare.
	edit := Change{Withdraws: !change.Added()}
	if change.Added() && !change.Replay {
		edit.Time = service.CreationTimestamp.Time
	}
	f.Pending.Add(key, edit)
	change.Wake(key)
}

// PodChanged is the handler for pods.
func (f *Follower) PodChanged(change loop.Change[*corev1.Pod]) {
	if change.Replay || !slices.ContainsFunc(change.Both(), reachable) {
		return
	}
	pod := change.Object()
	changedAt := readinessChanged(change.Old, pod)
	for _, name := range f.affectedServices(change) {
		key := loop.Key{Namespace: pod.Namespace, Name: name}
		service, exists := f.services.Get(key.Namespace, key.Name)
		f.Pending.Add(key, Change{Time: changedAt, BatchPeriod: f.batchPeriod, Withdraws: exists && withdraws(service, change.Old, change.New)})
		change.WakeAfter(key, f.batchPeriod)
	}
}

// affectedServices returns the names of the Services whose backends the pod's change alters.
func (f *Follower) affectedServices(change loop.Change[*corev1.Pod]) []string {
	if change.Added() || change.Deleted() {
		return f.Selecting(change.Object())
	}
	unchanged := sameBackend(change.Old, change.New)
	if maps.Equal(change.Old.Labels, change.New.Labels) {
		if unchanged {
			return nil
		}
		return f.Selecting(change.New)
	}
	before, after := sets.New(f.Selecting(change.Old)...), sets.New(f.Selecting(change.New)...)
	if unchanged {
		return before.SymmetricDifference(after).UnsortedList()
	}
	return before.Union(after).UnsortedList()
}

// Selecting returns the names of the Services that select the pod.
func (f *Follower) Selecting(pod *corev1.Pod) []string {
	return f.selectors.Match(pod.Namespace, pod.Labels)
}
