package kinds

import (
	"math"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// A member that waits for its turn is paused, and keeps no deadline. So while all wait, the hub keeps it, from when its
// Progressing condition got the first of these messages.
const (
	blockedMessage = "No member can go on within maxUnavailable and maxSurge."
	stalledMessage = "No member could go on within maxUnavailable and maxSurge before the deadline."
)

// blocked reports whether some member waits for a turn, and none that can be seen is using one.
func (m Members) blocked() (blocked bool) {
	for name, e := range m.Record.Members {
		if !e.Turn.IsZero() && !e.Leaving && m.Copies[name] != nil {
			return false
		}
		blocked = blocked || e.Waits
	}
	return blocked
}

// blockedCondition returns the Progressing condition of a blocked rollout. hub has its earlier status.
func blockedCondition(hub *appsv1.Deployment, now time.Time) appsv1.DeploymentCondition {
	old := reconcile.FindCondition(hub.Status.Conditions, appsv1.DeploymentProgressing)
	seconds := ptr.Deref(hub.Spec.ProgressDeadlineSeconds, math.MaxInt32)
	if old != nil && hub.Status.ObservedGeneration == hub.Generation {
		overdue := old.Message == blockedMessage && !now.Before(stallsAt(old.LastUpdateTime.Time, int64(seconds)))
		if overdue || old.Message == stalledMessage {
			return appsv1.DeploymentCondition{Status: corev1.ConditionFalse, Reason: deadlineExceeded, Message: stalledMessage}
		}
	}
	return appsv1.DeploymentCondition{Status: corev1.ConditionTrue, Reason: "ReplicaSetUpdated", Message: blockedMessage}
}

// stallsAt allows for the stored time having been rounded down.
func stallsAt(since time.Time, seconds int64) time.Time {
	return since.Add(time.Duration(seconds+1) * time.Second)
}

// UntilStalled returns how long a blocked rollout with this status has until its deadline. It is 0 for anything else.
func UntilStalled(hub *Object, status map[string]any, now time.Time) time.Duration {
	condition := Condition(status, string(appsv1.DeploymentProgressing))
	text, _ := condition["lastUpdateTime"].(string)
	since, err := time.Parse(time.RFC3339, text)
	if err != nil || condition["message"] != blockedMessage {
		return 0
	}
	return stallsAt(since, Int(hub, "spec", "progressDeadlineSeconds")).Sub(now)
}
