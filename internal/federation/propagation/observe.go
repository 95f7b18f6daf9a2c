package propagation

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/kit"
)

// observation is what can be seen of an object in one member.
type observation struct {
	*memberCluster
	// err is why nothing can be seen. Only if it is nil does a nil copy mean that there is none.
	err  error
	copy *kinds.Object
	// startingUntil is until when the member's watch counts as just starting, and so is not worth a report.
	startingUntil time.Time
}

var (
	errUnreachable = errors.New("unreachable")
	errConnecting  = errors.New("connecting")
)

func (m *memberCluster) observe(k *hubKind, key loop.Key) observation {
	switch {
	case !m.Ready:
		return observation{memberCluster: m, err: errUnreachable}
	case m.conn == nil:
		return observation{memberCluster: m, err: errConnecting, startingUntil: m.noticed.Add(reportDelay)}
	}
	w := m.conn.copiesOf(k)
	switch err := w.Err(); {
	case errors.Is(err, cache.ErrUnsynced):
		return observation{memberCluster: m, err: errConnecting, startingUntil: w.started.Add(reportDelay)}
	case err != nil:
		return observation{memberCluster: m, err: err}
	}
	obj, _ := w.Get(key.Namespace, key.Name)
	return observation{memberCluster: m, copy: obj}
}

// unschedulable reports whether the scheduler has found no Node for the pod.
func unschedulable(pod *corev1.Pod) bool {
	c := kit.PodCondition(pod, corev1.PodScheduled)
	return c != nil && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable && kit.PodActive(pod)
}

func (c *controller) unscheduledPodChanged(change loop.Change[*corev1.Pod]) {
	if change.Replay || !slices.ContainsFunc(change.Both(), unschedulable) {
		return
	}
	pod := change.Object()
	for _, k := range c.snapshot.Load().kinds {
		if k.Division != kinds.Replicas {
			continue
		}
		for _, obj := range k.in(pod.Namespace) {
			required, _, _ := unstructured.NestedStringMap(obj.Object, "spec", "selector", "matchLabels")
			if labels.ValidatedSetSelector(required).Matches(labels.Set(pod.Labels)) {
				change.WakeAfter(k.key(obj), batchDelay)
			}
		}
	}
}

// countUnschedulable counts the workload's pods that were unschedulable already at the cutoff. If there are others, wait is
// how much later the cutoff would have to be for the next one to count.
func (conn *connection) countUnschedulable(workload *kinds.Object, cutoff time.Time) (n int64, wait time.Duration) {
	var spec metav1.LabelSelector
	fields, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return 0, 0
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil {
		return 0, 0
	}
	for _, pod := range kit.Filter(conn.unscheduledPods().Select(workload.GetNamespace(), selector), unschedulable) {
		switch left := kit.PodCondition(pod, corev1.PodScheduled).LastTransitionTime.Sub(cutoff); {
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
		if hasReadyEndpoint(slice) && c.snapshot.Load().kinds[kinds.Services].get(key.Namespace, key.Name) != nil {
			change.WakeAfter(key, batchDelay)
		}
	}
}

// serving reports whether the Service has a ready endpoint, if that can be seen.
func (conn *connection) serving(service loop.Key) (serving, known bool) {
	w := conn.endpoints()
	known = w.Err() == nil
	named := labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	return slices.ContainsFunc(w.Select(service.Namespace, named), hasReadyEndpoint), known
}
