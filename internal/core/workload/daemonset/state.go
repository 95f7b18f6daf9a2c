package daemonset

import (
	"cmp"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// setState is a DaemonSet with its nodes and pods, at one moment.
type setState struct {
	ds *appsv1.DaemonSet
	// nodes are those that fit or have a pod, sorted by name.
	nodes []nodePods
	// stranded pods are pinned to a node that does not exist, and will never be scheduled.
	stranded []*corev1.Pod
	// hashes are those of the revisions that hold the set's template.
	hashes []string
	now    time.Time
}

// nodePods is one node with the set's pods there: scheduled pods first, and then the oldest. Pods that
// have both finished and been deleted are left out.
type nodePods struct {
	name string
	fit  fit
	pods []*corev1.Pod
}

func newSetState(ds *appsv1.DaemonSet, placement placement, nodes []*corev1.Node, pods []*corev1.Pod, hashes []string, now time.Time) setState {
	state := setState{ds: ds, hashes: hashes, now: now}
	byNode := make(map[string][]*corev1.Pod, len(pods))
	for _, pod := range pods {
		if node := nodeOf(pod); node != "" && (pod.DeletionTimestamp == nil || !kit.PodFinished(pod)) {
			byNode[node] = append(byNode[node], pod)
		}
	}
	for _, node := range nodes {
		p := nodePods{name: node.Name, fit: placement.fit(node), pods: byNode[node.Name]}
		delete(byNode, node.Name)
		// Descending by node name puts scheduled pods first, since the others have no node name.
		slices.SortFunc(p.pods, func(a, b *corev1.Pod) int {
			return cmp.Or(cmp.Compare(b.Spec.NodeName, a.Spec.NodeName), kit.OlderFirst(a, b))
		})
		if p.fit == fits || len(p.pods) > 0 {
			state.nodes = append(state.nodes, p)
		}
	}
	slices.SortFunc(state.nodes, func(a, b nodePods) int { return cmp.Compare(a.name, b.name) })
	for _, pods := range byNode {
		// Pods that were scheduled are left to the pod garbage collector, which confirms that the node has gone.
		state.stranded = append(state.stranded, kit.Filter(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil })...)
	}
	slices.SortFunc(state.stranded, kit.OlderFirst)
	return state
}

// hashOf reads a pod's or a revision's labels.
func hashOf(labels map[string]string) string { return labels[appsv1.DefaultDaemonSetUniqueLabelKey] }

func (state setState) updated(pod *corev1.Pod) bool {
	generation, ok := state.ds.Annotations[appsv1.DeprecatedTemplateGeneration]
	sameGeneration := ok && pod.Labels[generationLabel] == generation
	return sameGeneration || slices.Contains(state.hashes, hashOf(pod.Labels))
}

func (state setState) available(pod *corev1.Pod) bool {
	available, _ := kit.PodAvailable(pod, state.ds.Spec.MinReadySeconds, state.now)
	return available
}

// report returns the set's counts, and how long until another of its pods becomes available. Each node is judged by its first pod.
func report(state setState, collisions int32) (status appsv1.DaemonSetStatus, wait time.Duration) {
	status = appsv1.DaemonSetStatus{ObservedGeneration: state.ds.Generation, Conditions: state.ds.Status.Conditions, CollisionCount: state.ds.Status.CollisionCount}
	if collisions > 0 {
		status.CollisionCount = &collisions
	}
	for _, p := range state.nodes {
		for _, pod := range p.pods {
			_, left := kit.PodAvailable(pod, state.ds.Spec.MinReadySeconds, state.now)
			wait = reconcile.Sooner(wait, left)
		}
		if p.fit != fits {
			status.NumberMisscheduled++
			continue
		}
		status.DesiredNumberScheduled++
		if len(p.pods) == 0 {
			continue
		}
		status.CurrentNumberScheduled++
		if kit.PodReady(p.pods[0]) {
			status.NumberReady++
		}
		if state.available(p.pods[0]) {
			status.NumberAvailable++
		}
		if state.updated(p.pods[0]) {
			status.UpdatedNumberScheduled++
		}
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	return status, wait
}

// urgency ranks a status write. Someone may be waiting for the answer to an edit, or to hear that every node has
// an available pod of the template.
func urgency(stored, status appsv1.DaemonSetStatus, superseded bool) reconcile.Urgency {
	lost := status.NumberAvailable < min(stored.NumberAvailable, status.DesiredNumberScheduled)
	answersEdit := stored.ObservedGeneration != status.ObservedGeneration
	complete := status.NumberUnavailable == 0 && status.UpdatedNumberScheduled == status.DesiredNumberScheduled
	return reconcile.StatusUrgency(lost, superseded, answersEdit || complete)
}

// revisionHash is what the pods of a revision are labelled with.
func revisionHash(revision *appsv1.ControllerRevision) string {
	return cmp.Or(hashOf(revision.Labels), revision.Name)
}

// splitHistory parts the older revisions into those that a pod uses, and the lowest of the others that are past the limit.
func splitHistory(ds *appsv1.DaemonSet, older []*appsv1.ControllerRevision, pods []*corev1.Pod) (used, surplus []*appsv1.ControllerRevision) {
	inUse := map[string]bool{}
	for _, pod := range pods {
		inUse[hashOf(pod.Labels)] = true
	}
	excess := len(older) - int(ptr.Deref(ds.Spec.RevisionHistoryLimit, math.MaxInt32))
	for _, revision := range older {
		if inUse[revisionHash(revision)] {
			used = append(used, revision)
		} else if len(surplus) < excess {
			surplus = append(surplus, revision)
		}
	}
	return used, surplus
}
