package daemonset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/kit"
)

// maxPerSync is the most pods that one sync creates, and the most that it deletes, so that a large set takes turns with others.
const maxPerSync = 250

type plan struct {
	// Create names nodes.
	Create []string
	Delete []*corev1.Pod
	// Finished pods are deleted too, but no faster than their node's back-off allows.
	Finished []*corev1.Pod
}

// keptPods is the pods that a node keeps: its first pod that is up to date, and its first that is not. Either may be nil.
type keptPods struct {
	nodePods
	fresh, old *corev1.Pod
	// finished is set while a finished pod on the node waits out its back-off.
	finished bool
}

func decide(state setState) plan {
	if state.ds.DeletionTimestamp != nil {
		return plan{}
	}
	p := plan{Delete: append([]*corev1.Pod(nil), state.stranded...)}
	surge, unavailable := state.limits()
	var nodes []keptPods
	for _, node := range state.nodes {
		if node.fit == unfit {
			p.Delete = append(p.Delete, kit.Filter(node.pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })...)
			continue
		}
		kept := p.choosePods(state, node, surge > 0)
		// Only with surge may a pod start beside one that is still stopping.
		onlyStoppingPods := kept.fresh == nil && kept.old == nil && !kept.finished
		needsPod := len(kept.pods) == 0 || (surge > 0 && onlyStoppingPods)
		if kept.fit == fits && needsPod {
			p.Create = append(p.Create, kept.name)
		}
		nodes = append(nodes, kept)
	}
	if surge > 0 {
		p.startThenStop(state, nodes, surge)
	} else if unavailable > 0 {
		p.stopThenStart(state, nodes, unavailable)
	}
	return plan{Create: p.Create[:min(len(p.Create), maxPerSync)], Delete: p.Delete[:min(len(p.Delete), maxPerSync)], Finished: p.Finished}
}

// limits are both 0 for a set that is not updated by rolling.
func (state setState) limits() (surge, unavailable int) {
	strategy := state.ds.Spec.UpdateStrategy
	if strategy.Type != appsv1.RollingUpdateDaemonSetStrategyType || strategy.RollingUpdate == nil {
		return 0, 0
	}
	desired := 0
	for _, node := range state.nodes {
		if node.fit == fits {
			desired++
		}
	}
	// The API server has validated both, and one that is missing counts as 0.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, desired, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, desired, true)
	if surge == 0 && unavailable == 0 && desired > 0 {
		unavailable = 1
	}
	return surge, unavailable
}

// choosePods picks the pods that a node keeps, and plans the deletion of its finished pods and its duplicates.
func (p *plan) choosePods(state setState, node nodePods, surging bool) keptPods {
	kept := keptPods{nodePods: node}
	for _, pod := range node.pods {
		slot := &kept.old
		if state.updated(pod) {
			slot = &kept.fresh
		}
		// With surge a node may have one pod of each sort, and otherwise one pod in all.
		hasPod := kept.fresh != nil || kept.old != nil
		duplicate := *slot != nil || (hasPod && !surging)
		switch {
		case pod.DeletionTimestamp != nil:
		case kit.PodFinished(pod):
			p.Finished = append(p.Finished, pod)
			kept.finished = true
		case duplicate:
			p.Delete = append(p.Delete, pod)
		default:
			*slot = pod
		}
	}
	return kept
}

// stopThenStart deletes old pods for as long as no more than spare nodes lack an available pod. An old pod that
// is not available is deleted in any case.
func (p *plan) stopThenStart(state setState, nodes []keptPods, spare int) {
	var serving []*corev1.Pod
	for _, kept := range nodes {
		switch {
		case kept.fresh != nil && state.available(kept.fresh):
		case kept.old != nil && state.available(kept.old):
			serving = append(serving, kept.old)
		case kept.old != nil:
			p.Delete = append(p.Delete, kept.old)
			spare--
		default:
			spare--
		}
	}
	p.Delete = append(p.Delete, serving[:max(0, min(spare, len(serving)))]...)
}

// startThenStop starts new pods beside old pods on at most spare nodes, and deletes an old pod once its successor is available.
func (p *plan) startThenStop(state setState, nodes []keptPods, spare int) {
	var waiting []string
	for _, kept := range nodes {
		switch {
		case kept.old == nil:
		case kept.fresh != nil && (state.available(kept.fresh) || !kit.PodReady(kept.old)):
			p.Delete = append(p.Delete, kept.old)
		case kept.fresh == nil && kept.fit == keepOnly:
			p.Delete = append(p.Delete, kept.old)
		case kept.fresh != nil || kept.finished:
			spare--
		case !state.available(kept.old):
			p.Create = append(p.Create, kept.name)
		default:
			waiting = append(waiting, kept.name)
		}
	}
	p.Create = append(p.Create, waiting[:max(0, min(spare, len(waiting)))]...)
}
