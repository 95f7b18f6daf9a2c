package autoscaler

import (
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// state is a condition that its reason describes in full.
type state struct {
	condition       autoscalingv2.HorizontalPodAutoscalerConditionType
	holds           bool
	reason, message string
}

var (
	gotScale      = state{autoscalingv2.AbleToScale, true, "SucceededGetScale", "the target's size was read"}
	readyToScale  = state{autoscalingv2.AbleToScale, true, "ReadyForNewScale", "no earlier recommendation holds back a change"}
	rescaled      = state{autoscalingv2.AbleToScale, true, "SucceededRescale", "the target was set to the desired size"}
	heldUp        = state{autoscalingv2.AbleToScale, true, "ScaleDownStabilized", "a higher recommendation is still in the stabilization window"}
	heldDown      = state{autoscalingv2.AbleToScale, true, "ScaleUpStabilized", "a lower recommendation is still in the stabilization window"}
	metricsValid  = state{autoscalingv2.ScalingActive, true, "ValidMetricFound", "the desired size follows from the metrics"}
	paused        = state{autoscalingv2.ScalingActive, false, "ScalingDisabled", "the target was set to zero replicas, which pauses autoscaling"}
	withinRange   = state{autoscalingv2.ScalingLimited, false, "DesiredWithinRange", "no limit applies to the desired size"}
	atMinimum     = state{autoscalingv2.ScalingLimited, true, "TooFewReplicas", "the metrics ask for fewer than spec.minReplicas"}
	atMaximum     = state{autoscalingv2.ScalingLimited, true, "TooManyReplicas", "the metrics ask for more than spec.maxReplicas"}
	growthLimited = state{autoscalingv2.ScalingLimited, true, "ScaleUpLimit", "the metrics ask for faster growth than is allowed"}
	shrinkLimited = state{autoscalingv2.ScalingLimited, true, "ScaleDownLimit", "the metrics ask for faster shrinking than is allowed"}
	zeroed        = state{autoscalingv2.ScaledToZero, true, "ScaledToZero", "the autoscaler set the target to zero replicas, and will bring it back"}
	notZeroed     = state{autoscalingv2.ScaledToZero, false, "NotScaledToZero", "the autoscaler has not set the target to zero replicas"}
)

// report is a status in the making, and the warnings that go with it.
type report struct {
	status   autoscalingv2.HorizontalPodAutoscalerStatus
	warnings []warning
	now      time.Time
}

type warning struct{ reason, message string }

func newReport(hpa *autoscalingv2.HorizontalPodAutoscaler, now time.Time) *report {
	return &report{status: *hpa.Status.DeepCopy(), now: now}
}

func (r *report) set(s state) {
	want := autoscalingv2.HorizontalPodAutoscalerCondition{
		Type: s.condition, Status: corev1.ConditionFalse, Reason: s.reason, Message: s.message, LastTransitionTime: metav1.NewTime(r.now.Truncate(time.Second)),
	}
	if s.holds {
		want.Status = corev1.ConditionTrue
	}
	reconcile.ReplaceCondition(&r.status.Conditions, want)
}

// fail sets a condition to false, and warns for the same reason.
func (r *report) fail(condition autoscalingv2.HorizontalPodAutoscalerConditionType, reason, message string) {
	r.set(state{condition, false, reason, message})
	r.warnings = append(r.warnings, warning{reason, message})
}

// against returns the status to store. A condition keeps its time while its value stays, and all of itself while
// it only says the same in other words, as after taking over from kube-controller-manager.
func (r *report) against(stored autoscalingv2.HorizontalPodAutoscalerStatus) autoscalingv2.HorizontalPodAutoscalerStatus {
	status := *r.status.DeepCopy()
	for i, c := range status.Conditions {
		old := reconcile.FindCondition(stored.Conditions, c.Type)
		if old == nil || old.Status != c.Status {
			continue
		}
		failure := slices.ContainsFunc(r.warnings, func(w warning) bool { return w.reason == c.Reason })
		status.Conditions[i].LastTransitionTime = old.LastTransitionTime
		if old.Reason == c.Reason && !failure {
			status.Conditions[i] = *old
		}
	}
	return status
}

func scaledToZero(status autoscalingv2.HorizontalPodAutoscalerStatus) bool {
	return reconcile.ConditionTrue(status.Conditions, autoscalingv2.ScaledToZero)
}
