package disruption

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/kit"
)

// podKey marks the keys that name pods.
const podKey = "pod"

// pendingTarget returns the pod's DisruptionTarget condition if it announces a deletion that has not come.
// The kubelet stops pods without deleting them, so its conditions stand.
func pendingTarget(pod *corev1.Pod) *corev1.PodCondition {
	target := kit.PodCondition(pod, corev1.DisruptionTarget)
	if target == nil || target.Status != corev1.ConditionTrue || target.Reason == corev1.PodReasonTerminationByKubelet || !kit.PodActive(pod) {
		return nil
	}
	return target
}

func (c *controller) syncPod(ctx context.Context, key loop.Key) error {
	pod, ok := c.pods.Get(key.Namespace, key.Name)
	if !ok || pendingTarget(pod) == nil {
		return nil
	}
	if left := time.Until(pendingTarget(pod).LastTransitionTime.Add(deletionTimeout)); left > 0 {
		c.env.WakeAfter(key, left)
		return nil
	}
	_, err := client.For(c.env.Client, kind.Pod).Sub("status").Edit(ctx, pod, func(pod *corev1.Pod) {
		*pendingTarget(pod) = corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now(), ObservedGeneration: pod.Generation,
		}
	})
	if err != nil {
		return client.IgnoreGone(fmt.Errorf("reset DisruptionTarget: %w", err))
	}
	loop.Log(ctx).Info("reset a stale DisruptionTarget condition")
	return nil
}
