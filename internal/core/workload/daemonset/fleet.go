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

// fleet is a DaemonSet with its nodes and pods, at one moment.
type fleet struct {
	ds *appsv1.DaemonSet
	// posts are the nodes that fit or have a pod, by name.
	posts []post
	// stranded pods are pinned to a node that does not exist, and will never be scheduled.
	stranded []*corev1.Pod
	// hashes are those of the revisions that mean the set's template.
	hashes []string
	now    time.Time
}

// post is one node with the set's pods there: scheduled ones first, and then the oldest. Pods that
// have both finished and been deleted are left out.
type post struct {
	node string
	fit  fit
	pods []*corev1.Pod
}

func newFleet(ds *appsv1.DaemonSet, placement placement, nodes []*corev1.Node, pods []*corev1.Pod, hashes []string, now time.Time) fleet {
	f := fleet{ds: ds, hashes: hashes, now: now}
	byNode := make(map[string][]*corev1.Pod, len(pods))
	for _, pod := range pods {
		if node := nodeOf(pod); node != "" && (pod.DeletionTimestamp == nil || !kit.PodFinished(pod)) {
			byNode[node] = append(byNode[node], pod)
		}
	}
	for _, node := range nodes {
		p := post{node: node.Name, fit: placement.fit(node), pods: byNode[node.Name]}
		delete(byNode, node.Name)
		// Scheduled pods of one post have the same node name, which sorts above none.
		slices.SortFunc(p.pods, func(a, b *corev1.Pod) int {
			return cmp.Or(cmp.Compare(b.Spec.NodeName, a.Spec.NodeName), kit.OlderFirst(a, b))
		})
		if p.fit == fits || len(p.pods) > 0 {
			f.posts = append(f.posts, p)
		}
	}
	slices.SortFunc(f.posts, func(a, b post) int { return cmp.Compare(a.node, b.node) })
	for _, pods := range byNode {
		// Those that were scheduled are the pod garbage collector's, which confirms that the node has gone.
		f.stranded = append(f.stranded, kit.Filter(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil })...)
	}
	slices.SortFunc(f.stranded, kit.OlderFirst)
	return f
}

// hashOf reads a pod's or a revision's labels.
func hashOf(labels map[string]string) string { return labels[appsv1.DefaultDaemonSetUniqueLabelKey] }

func (f fleet) updated(pod *corev1.Pod) bool {
	generation, ok := f.ds.Annotations[appsv1.DeprecatedTemplateGeneration]
	return ok && pod.Labels[generationLabel] == generation || slices.Contains(f.hashes, hashOf(pod.Labels))
}

func (f fleet) available(pod *corev1.Pod) bool {
	available, _ := kit.PodAvailable(pod, f.ds.Spec.MinReadySeconds, f.now)
	return available
}

// report returns the set's counts, and how long until another of its pods becomes available. Each node is judged by its first pod.
func report(f fleet, collisions int32) (status appsv1.DaemonSetStatus, wait time.Duration) {
	status = appsv1.DaemonSetStatus{ObservedGeneration: f.ds.Generation, Conditions: f.ds.Status.Conditions, CollisionCount: f.ds.Status.CollisionCount}
	if collisions > 0 {
		status.CollisionCount = &collisions
	}
	for _, p := range f.posts {
		for _, pod := range p.pods {
			_, left := kit.PodAvailable(pod, f.ds.Spec.MinReadySeconds, f.now)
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
		if f.available(p.pods[0]) {
			status.NumberAvailable++
		}
		if f.updated(p.pods[0]) {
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
