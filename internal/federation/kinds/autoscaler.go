package kinds

import (
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/autoscaler"
)

// ScalerOf reads a member's autoscaler, which may be nil.
func ScalerOf(hpa *Object) autoscaler.Scaler {
	if hpa == nil {
		return autoscaler.Scaler{}
	}
	status, _ := hpa.Object["status"].(map[string]any)
	scaled, _ := time.Parse(time.RFC3339, Text(hpa, "status", "lastScaleTime")) // It is zero if the autoscaler has never scaled.
	return autoscaler.Scaler{
		Min: Int(hpa, "spec", "minReplicas"), Max: Int(hpa, "spec", "maxReplicas"), LastScale: scaled,
		Current: Int(hpa, "status", "currentReplicas"), Desired: Int(hpa, "status", "desiredReplicas"),
		WithinLimits: Condition(status, string(autoscalingv2.ScalingLimited))["status"] == string(corev1.ConditionFalse),
	}
}

func mergeAutoscaler(hub *autoscalingv2.HorizontalPodAutoscaler, parts []part[autoscalingv2.HorizontalPodAutoscaler], m Members) {
	s := autoscalingv2.HorizontalPodAutoscalerStatus{Conditions: autoscalerConditions(hub, parts, m), LastScaleTime: hub.Status.LastScaleTime}
	for _, p := range parts {
		status := p.copy.Status
		if m.Record.Each {
			// The limits are each member's, so the busiest is the one to compare with them.
			s.CurrentReplicas = max(s.CurrentReplicas, status.CurrentReplicas)
			s.DesiredReplicas = max(s.DesiredReplicas, status.DesiredReplicas)
		} else {
			s.CurrentReplicas += status.CurrentReplicas
			s.DesiredReplicas += status.DesiredReplicas
		}
		if status.LastScaleTime != nil && (s.LastScaleTime == nil || s.LastScaleTime.Before(status.LastScaleTime)) {
			s.LastScaleTime = status.LastScaleTime
		}
	}
	// Members report their metrics in the order of the spec.
	for i := range hub.Spec.Metrics {
		if metric, ok := averageMetric(parts, i); ok {
			s.CurrentMetrics = append(s.CurrentMetrics, make([]autoscalingv2.MetricStatus, i-len(s.CurrentMetrics))...)
			s.CurrentMetrics = append(s.CurrentMetrics, metric)
		}
	}
	hub.Status = s
}

// autoscalerConditions keeps AbleToScale and ScalingActive, in that order, because Argo CD goes by the first that it knows.
// Each is that of the first member where it fails, or else true once it is so everywhere.
func autoscalerConditions(hub *autoscalingv2.HorizontalPodAutoscaler, parts []part[autoscalingv2.HorizontalPodAutoscaler], m Members) []autoscalingv2.HorizontalPodAutoscalerCondition {
	type condition = autoscalingv2.HorizontalPodAutoscalerCondition
	var merged []condition
	for _, name := range []autoscalingv2.HorizontalPodAutoscalerConditionType{autoscalingv2.AbleToScale, autoscalingv2.ScalingActive} {
		var want condition
		holding := 0
		for _, p := range parts {
			switch c := reconcile.FindCondition(p.copy.Status.Conditions, name); {
			case c == nil || !m.Record.Holds(p.member):
			case c.Status == corev1.ConditionTrue:
				holding++
			case want.Status == "":
				want = condition{Status: c.Status, Reason: c.Reason, Message: p.member + ": " + c.Message}
			}
		}
		if want.Status == "" && holding > 0 && holding >= len(m.counted()) {
			want = condition{Status: corev1.ConditionTrue, Reason: "TrueInEveryMember", Message: "Every member's autoscaler says so."}
		}
		if want.Status == "" {
			continue
		}
		want.Type = name
		want.LastTransitionTime = metav1.NewTime(m.Now)
		if old := reconcile.FindCondition(hub.Status.Conditions, name); old != nil && old.Status == want.Status {
			want.LastTransitionTime = old.LastTransitionTime
		}
		merged = append(merged, want)
	}
	if report := reconcile.FindCondition(hub.Status.Conditions, Federated); report != nil {
		merged = append(merged, *report)
	}
	return merged
}

// averageMetric weighs each member's value by its replicas.
func averageMetric(parts []part[autoscalingv2.HorizontalPodAutoscaler], i int) (merged autoscalingv2.MetricStatus, ok bool) {
	var replicas, utilization, average, value float64
	for _, p := range parts {
		status := p.copy.Status
		if i >= len(status.CurrentMetrics) || status.CurrentReplicas == 0 || current(&status.CurrentMetrics[i]) == nil {
			continue
		}
		merged = status.CurrentMetrics[i]
		v := current(&merged)
		weight := float64(status.CurrentReplicas)
		replicas += weight
		if v.AverageUtilization != nil {
			utilization += weight * float64(*v.AverageUtilization)
		}
		if v.AverageValue != nil {
			average += weight * v.AverageValue.AsApproximateFloat64()
		}
		if v.Value != nil {
			value += weight * v.Value.AsApproximateFloat64()
		}
	}
	v := current(&merged)
	if v == nil {
		return merged, false
	}
	mean := func(sum float64) *resource.Quantity {
		return resource.NewMilliQuantity(int64(math.Round(1000*sum/replicas)), resource.DecimalSI)
	}
	if v.AverageUtilization != nil {
		v.AverageUtilization = new(int32(math.Round(utilization / replicas)))
	}
	if v.AverageValue != nil {
		v.AverageValue = mean(average)
	}
	if v.Value != nil {
		v.Value = mean(value)
	}
	return merged, true
}

func current(m *autoscalingv2.MetricStatus) *autoscalingv2.MetricValueStatus {
	switch {
	case m.Resource != nil:
		return &m.Resource.Current
	case m.ContainerResource != nil:
		return &m.ContainerResource.Current
	case m.Pods != nil:
		return &m.Pods.Current
	case m.Object != nil:
		return &m.Object.Current
	case m.External != nil:
		return &m.External.Current
	}
	return nil
}
