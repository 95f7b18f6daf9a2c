package disruption

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/component-helpers/apps/poddisruptionbudget"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/kit"
)

// deletionTimeout is how long a pod that was cleared for disruption is taken to be on its way out.
const deletionTimeout = 2 * time.Minute

type verdict struct {
	status policyv1.PodDisruptionBudgetStatus
	// notices are recorded only if the status changes.
	notices []notice
	// wait is how long until the next entry of disruptedPods runs out.
	wait time.Duration
}

type notice struct {
	about                      kind.Object
	eventType, reason, message string
}

// needsScale reports whether the budget is measured against the scale of its pods' owners.
func needsScale(b *budget) bool {
	return b.Spec.MaxUnavailable != nil || (b.Spec.MinAvailable != nil && b.Spec.MinAvailable.Type == intstr.String)
}

// decide works out a budget's status from the pods that it selects and, if it needs that, the summed scale of their owners.
func decide(b *budget, pods []*corev1.Pod, scale int32, now time.Time) verdict {
	expected, desired, err := targets(b.Spec, int32(len(pods)), scale)
	if err != nil {
		return failed(b, err)
	}
	var v verdict
	next := budget{Status: policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: b.Generation, ExpectedPods: expected, DesiredHealthy: desired,
		DisruptedPods: map[string]metav1.Time{}, Conditions: slices.Clone(b.Status.Conditions),
	}}
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if evicted, ok := b.Status.DisruptedPods[pod.Name]; ok {
			if left := evicted.Add(deletionTimeout).Sub(now); left > 0 {
				next.Status.DisruptedPods[pod.Name] = evicted
				if v.wait == 0 || left < v.wait {
					v.wait = left
				}
				continue
			}
			v.notices = append(v.notices, notice{pod, corev1.EventTypeWarning, "NotDeleted", fmt.Sprintf("The budget %s/%s allowed an eviction, and no deletion followed", b.Namespace, b.Name)})
		}
		if kit.PodReady(pod) {
			next.Status.CurrentHealthy++
		}
	}
	// With nothing expected yet, the first pods to appear must not be evictable.
	if expected > 0 {
		next.Status.DisruptionsAllowed = max(0, next.Status.CurrentHealthy-desired)
	}
	poddisruptionbudget.UpdateDisruptionAllowedCondition(&next)
	v.status = next.Status

	if len(pods) == 0 {
		v.notices = append(v.notices, notice{b, corev1.EventTypeNormal, "NoPods", "The selector matches no pod"})
	}
	if needsScale(b) && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(pod) == nil }) {
		v.notices = append(v.notices, notice{b, corev1.EventTypeWarning, "UnmanagedPods", fmt.Sprintf(
			"Some of the pods selected by %s have no controller, so they are left out of the expected number. Set spec.minAvailable to an integer to count them.",
			metav1.FormatLabelSelector(b.Spec.Selector))})
	}
	return v
}

// targets returns how many pods there should be, and how many of them must stay healthy. Percentages round up.
func targets(spec policyv1.PodDisruptionBudgetSpec, pods, scale int32) (expected, desired int32, err error) {
	switch {
	case spec.MaxUnavailable != nil:
		unavailable, err := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, int(scale), true)
		return scale, max(0, scale-int32(unavailable)), err
	case spec.MinAvailable == nil:
		return 0, 0, nil
	case spec.MinAvailable.Type == intstr.Int:
		return pods, spec.MinAvailable.IntVal, nil
	}
	available, err := intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, int(scale), true)
	return scale, int32(available), err
}

// failed allows no disruption, and leaves the rest of the status as it was last known.
func failed(b *budget, cause error) verdict {
	status := *b.Status.DeepCopy()
	status.DisruptionsAllowed = 0
	// While failures go on the first message stays: one that differs each time would be rewritten for ever.
	message := cause.Error()
	if !isBadOwner(cause) {
		if old := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition); old != nil && old.Reason == policyv1.SyncFailedReason {
			message = old.Message
		}
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.SyncFailedReason,
		Message: message, ObservedGeneration: status.ObservedGeneration,
	})
	return verdict{status: status, notices: []notice{
		{b, corev1.EventTypeWarning, "CalculateExpectedPodCountFailed", "No disruption is allowed, since the expected pods cannot be counted: " + message},
	}}
}
