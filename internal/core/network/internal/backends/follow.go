package backends

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/kit"
)

// Follower turns changes to Services and pods into syncs of the Services that they bear on.
type Follower struct {
	*Pacer
	batchPeriod time.Duration
	selectors   kit.SelectorIndex
}

// NewFollower returns a Follower that holds each change to a pod back for batchPeriod, which may be zero.
func NewFollower(env *loop.Env, batchPeriod time.Duration) *Follower {
	return &Follower{Pacer: NewPacer(env), batchPeriod: batchPeriod}
}

// ServiceChanged is the handler for Services.
func (f *Follower) ServiceChanged(change loop.Change[*corev1.Service]) {
	service, key := change.Object(), loop.KeyOf(change.Object())
	if selector, ok := Selector(service); !ok || change.Deleted() {
		f.selectors.Delete(key.Namespace, key.Name)
	} else if change.Added() || change.Old.Spec.Type != service.Spec.Type || !maps.Equal(change.Old.Spec.Selector, service.Spec.Selector) {
		f.selectors.Set(key.Namespace, key.Name, selector)
	}
	var trigger time.Time
	if change.Added() && !change.Replay {
		trigger = service.CreationTimestamp.Time
	}
	f.Changed(key, trigger)
	change.Wake(key)
}

// PodChanged is the handler for pods.
func (f *Follower) PodChanged(change loop.Change[*corev1.Pod]) {
	if change.Replay || !slices.ContainsFunc(change.Both(), reachable) {
		return
	}
	pod := change.Object()
	var names []string
	switch {
	case change.Added() || change.Deleted():
		names = f.Selecting(pod)
	case !sameLabels(change.Old, pod):
		before, after := sets.New(f.Selecting(change.Old)...), sets.New(f.Selecting(pod)...)
		if sameBackend(change.Old, pod) {
			names = before.SymmetricDifference(after).UnsortedList()
		} else {
			names = before.Union(after).UnsortedList()
		}
	case !sameBackend(change.Old, pod):
		names = f.Selecting(pod)
	}
	trigger := readinessChanged(change.Old, pod)
	for _, name := range names {
		key := loop.Key{Namespace: pod.Namespace, Name: name}
		f.Hold(key, trigger, f.batchPeriod)
		change.WakeAfter(key, f.batchPeriod)
	}
}

// Selecting returns the names of the Services that select the pod.
func (f *Follower) Selecting(pod *corev1.Pod) []string {
	return f.selectors.Match(pod.Namespace, pod.Labels)
}
