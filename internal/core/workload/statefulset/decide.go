package statefulset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/kit"
)

// share is the most pods that one sync creates, and the most that it deletes, so that a large set takes turns with others.
const share = 127

// plan names pods by their ordinals.
type plan struct {
	Create, Delete []int
	// Shrinking is set once it is the turn of the surplus pods, whose claims may then be handed to them.
	Shrinking bool
}

// decide plans the next step. With replaceStuck, a pod that never became ready does not wait to be replaced once its revision is superseded.
func decide(m members, replaceStuck bool) plan {
	if m.set.DeletionTimestamp != nil {
		return plan{}
	}
	var p plan
	switch {
	case m.recreates() && len(m.outdated()) > 0:
		p = plan{Delete: m.outdated(), Shrinking: true}
	case m.set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement:
		p = m.inParallel(replaceStuck)
	default:
		p = m.inOrder(replaceStuck)
	}
	p.Delete = kit.Filter(p.Delete, func(ordinal int) bool { return m.pods[ordinal].DeletionTimestamp == nil })
	p.Delete = p.Delete[:min(len(p.Delete), share)]
	return p
}

// outdated returns, from the top, the pods that are not of the set's template.
func (m members) outdated() []int {
	return kit.Filter(m.descending(), func(ordinal int) bool { return revisionOf(m.pods[ordinal]) != m.update })
}

func (m members) surplus() []int {
	return kit.Filter(m.descending(), func(ordinal int) bool { return !m.wanted(ordinal) })
}

// inOrder takes one step: it fills the lowest gap, or else removes the highest surplus pod, or else updates.
func (m members) inOrder(replaceStuck bool) plan {
	for ordinal := m.start; ordinal < m.end; ordinal++ {
		switch pod := m.pods[ordinal]; {
		case pod == nil:
			return plan{Create: []int{ordinal}}
		case kit.PodFinished(pod) || replaceStuck && m.stuck(ordinal):
			return plan{Delete: []int{ordinal}}
		case !m.available(pod):
			return plan{}
		}
	}
	surplus := m.surplus()
	if len(surplus) == 0 {
		return plan{Delete: m.toUpdate()}
	}
	// Of several unhealthy pods, it cannot be known which the set can spare.
	unhealthy := func(ordinal int) bool { return !m.available(m.pods[ordinal]) }
	if unhealthy(surplus[0]) && slices.ContainsFunc(surplus[1:], unhealthy) {
		return plan{Shrinking: true}
	}
	return plan{Delete: surplus[:1], Shrinking: true}
}

func (m members) inParallel(replaceStuck bool) plan {
	p := plan{Shrinking: true}
	for ordinal := m.start; ordinal < m.end && len(p.Create) < share; ordinal++ {
		if m.pods[ordinal] == nil {
			p.Create = append(p.Create, ordinal)
		}
	}
	updating := m.toUpdate()
	p.Delete = kit.Filter(m.descending(), func(ordinal int) bool {
		return !m.wanted(ordinal) || kit.PodFinished(m.pods[ordinal]) || replaceStuck && m.stuck(ordinal) || slices.Contains(updating, ordinal)
	})
	return p
}

// toUpdate returns the pods that a rolling update may delete now.
func (m members) toUpdate() []int {
	if !m.rolls() {
		return nil
	}
	rolling := m.set.Spec.UpdateStrategy.RollingUpdate
	if rolling == nil || rolling.MaxUnavailable == nil {
		// A server without the feature leaves the field unset: one pod at a time, once those above it are available.
		for ordinal := m.end - 1; ordinal >= m.partition(); ordinal-- {
			if pod := m.pods[ordinal]; pod != nil && revisionOf(pod) != m.update {
				return []int{ordinal}
			} else if !m.available(pod) {
				break
			}
		}
		return nil
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, m.end-m.start, false) // The API server has validated it.
	spare := max(limit, 1) - (m.end - m.start)
	for ordinal, pod := range m.pods {
		if m.wanted(ordinal) && m.available(pod) {
			spare++
		}
	}
	var doomed []int
	for _, ordinal := range m.outdated() {
		switch {
		case !m.wanted(ordinal) || ordinal < m.partition():
		case !m.available(m.pods[ordinal]):
			doomed = append(doomed, ordinal)
		case spare > 0:
			doomed, spare = append(doomed, ordinal), spare-1
		}
	}
	return doomed
}

// stuck reports whether the pod has never been ready, and a new one in its place would be of another revision.
func (m members) stuck(ordinal int) bool {
	pod := m.pods[ordinal]
	return m.rolls() && neverReady(pod) && revisionOf(pod) != m.update && revisionOf(pod) != m.revisionFor(ordinal)
}

// neverReady goes by the Ready condition not having turned since the kubelet's first report, which also sets the start time.
func neverReady(pod *corev1.Pod) bool {
	ready := kit.PodCondition(pod, corev1.PodReady)
	if ready == nil {
		return true
	}
	started := pod.Status.StartTime
	return ready.Status != corev1.ConditionTrue && (started == nil || ready.LastTransitionTime.Sub(started.Time) <= time.Second)
}
