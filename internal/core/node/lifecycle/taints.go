package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// healthTaints are the keys for each bad state of Ready.
var healthTaints = map[corev1.ConditionStatus]string{
	corev1.ConditionFalse:   corev1.TaintNodeNotReady,
	corev1.ConditionUnknown: corev1.TaintNodeUnreachable,
}

// evicts reports whether the taint is one of the two NoExecute taints that this controller keeps.
func evicts(t corev1.Taint) bool {
	return t.Effect == corev1.TaintEffectNoExecute && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
}

func newTaint(key string, effect corev1.TaintEffect, now time.Time) corev1.Taint {
	return corev1.Taint{Key: key, Effect: effect, TimeAdded: new(metav1.NewTime(now))}
}

// followConditions returns the Node's taints after every change that needs no rate limit. It gives a NoExecute
// taint only in exchange for the other one.
func followConditions(node *corev1.Node, halted bool, now time.Time) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	set := func(key string, effect corev1.TaintEffect, wanted bool) {
		same := func(t corev1.Taint) bool { return t.Key == key && t.Effect == effect }
		if !wanted {
			taints = slices.DeleteFunc(taints, same)
		} else if !slices.ContainsFunc(taints, same) {
			taints = append(taints, newTaint(key, effect, now))
		}
	}
	holds := func(t corev1.NodeConditionType) bool { return statusOf(node, t) == corev1.ConditionTrue }
	ready := readiness(node)
	evicting := !halted && slices.ContainsFunc(taints, evicts)
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		set(key, corev1.TaintEffectNoSchedule, healthTaints[ready] == key)
		if ready != "" || halted {
			set(key, corev1.TaintEffectNoExecute, evicting && healthTaints[ready] == key)
		}
	}
	set(corev1.TaintNodeMemoryPressure, corev1.TaintEffectNoSchedule, holds(corev1.NodeMemoryPressure))
	set(corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule, holds(corev1.NodeDiskPressure))
	set(corev1.TaintNodePIDPressure, corev1.TaintEffectNoSchedule, holds(corev1.NodePIDPressure))
	set(corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule, holds(corev1.NodeNetworkUnavailable))
	set(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable)
	return taints
}
