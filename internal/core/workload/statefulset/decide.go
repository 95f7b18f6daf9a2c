package statefulset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/kit"
)

// maxPerSync is the most pods that one sync creates, and the most that it deletes, so that a large set takes turns with others.
// Each sync starts slowly again, so a number below the incumbent's would make a scale-up behind a slow webhook slower than its.
const maxPerSync = 500

// plan names pods by their ordinals.
type plan struct {
	Create, Delete []int
	// Shrinking is set once the surplus pods may be deleted. The retention policy may then make them their claims' owners.
	Shrinking bool
}

// decide plans the next step. With replaceStuck, a pod that never became ready does not wait to be replaced once its revision is superseded.
func decide(state setState, replaceStuck bool) plan {
	if state.set.DeletionTimestamp != nil {
		return plan{}
	}
	var p plan
	switch {
	case state.recreates() && len(state.outdated()) > 0:
		p = plan{Delete: state.outdated(), Shrinking: true}
	case state.set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement:
		p = state.inParallel(replaceStuck)
	default:
		p = state.inOrder(replaceStuck)
	}
	p.Delete = kit.Filter(p.Delete, func(ordinal int) bool { return state.pods[ordinal].DeletionTimestamp == nil })
	p.Delete = p.Delete[:min(len(p.Delete), maxPerSync)]
	return p
}

// outdated returns, highest ordinal first, the pods that are not of the set's template.
func (state setState) outdated() []int {
	return kit.Filter(state.descending(), func(ordinal int) bool { return revisionOf(state.pods[ordinal]) != state.update })
}

func (state setState) surplus() []int {
	return kit.Filter(state.descending(), func(ordinal int) bool { return !state.wanted(ordinal) })
}

// inOrder takes one step: it fills the lowest gap, or else removes the highest surplus pod, or else updates.
func (state setState) inOrder(replaceStuck bool) plan {
	for ordinal := state.start; ordinal < state.end; ordinal++ {
		pod := state.pods[ordinal]
		switch {
		case pod == nil:
			return plan{Create: []int{ordinal}}
		case kit.PodFinished(pod) || (replaceStuck && state.stuck(ordinal)):
			return plan{Delete: []int{ordinal}}
		case !state.available(pod):
			return plan{}
		}
	}
	surplus := state.surplus()
	if len(surplus) == 0 {
		return plan{Delete: state.toUpdate()}
	}
	// Of several unhealthy pods, it cannot be known which the set can spare.
	unhealthy := func(ordinal int) bool { return !state.available(state.pods[ordinal]) }
	if unhealthy(surplus[0]) && slices.ContainsFunc(surplus[1:], unhealthy) {
		return plan{Shrinking: true}
	}
	return plan{Delete: surplus[:1], Shrinking: true}
}

func (state setState) inParallel(replaceStuck bool) plan {
	p := plan{Shrinking: true}
	for ordinal := state.start; ordinal < state.end && len(p.Create) < maxPerSync; ordinal++ {
		if state.pods[ordinal] == nil {
			p.Create = append(p.Create, ordinal)
		}
	}
	updating := state.toUpdate()
	p.Delete = kit.Filter(state.descending(), func(ordinal int) bool {
		return !state.wanted(ordinal) || kit.PodFinished(state.pods[ordinal]) || (replaceStuck && state.stuck(ordinal)) || slices.Contains(updating, ordinal)
	})
	return p
}

// toUpdate returns the pods that a rolling update may delete now.
func (state setState) toUpdate() []int {
	if !state.rolls() {
		return nil
	}
	rolling := state.set.Spec.UpdateStrategy.RollingUpdate
	if rolling == nil || rolling.MaxUnavailable == nil {
		// A server without the feature leaves the field unset: one pod at a time, once those above it are available.
		for ordinal := state.end - 1; ordinal >= state.partition(); ordinal-- {
			pod := state.pods[ordinal]
			if pod != nil && revisionOf(pod) != state.update {
				return []int{ordinal}
			}
			if !state.available(pod) {
				break
			}
		}
		return nil
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, state.end-state.start, false) // The API server has validated it.
	// spare is maxUnavailable, less the wanted pods that are missing or unavailable.
	spare := max(limit, 1) - (state.end - state.start)
	for ordinal, pod := range state.pods {
		if state.wanted(ordinal) && state.available(pod) {
			spare++
		}
	}
	var toDelete []int
	for _, ordinal := range state.outdated() {
		switch {
		case !state.wanted(ordinal) || ordinal < state.partition():
		case !state.available(state.pods[ordinal]):
			toDelete = append(toDelete, ordinal)
		case spare > 0:
			toDelete = append(toDelete, ordinal)
			spare--
		}
	}
	return toDelete
}

// stuck reports whether the pod has never been ready, and a new one in its place would be of another revision.
func (state setState) stuck(ordinal int) bool {
	pod := state.pods[ordinal]
	return state.rolls() && neverReady(pod) && revisionOf(pod) != state.update && revisionOf(pod) != state.revisionFor(ordinal)
}

// neverReady reports whether the Ready condition has been false since the kubelet's first report, which sets the start time.
func neverReady(pod *corev1.Pod) bool {
	ready := kit.PodCondition(pod, corev1.PodReady)
	if ready == nil {
		return true
	}
	started := pod.Status.StartTime
	return ready.Status != corev1.ConditionTrue && (started == nil || ready.LastTransitionTime.Sub(started.Time) <= time.Second)
}
