package kinds

import (
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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

func mergeAutoscaler(hub *autoscalingv2.HorizontalPodAutoscaler, parts []part[autoscalingv2.HorizontalPodAutoscaler], _ Members) {
	s := autoscalingv2.HorizontalPodAutoscalerStatus{Conditions: hub.Status.Conditions, LastScaleTime: hub.Status.LastScaleTime}
	for _, p := range parts {
		status := p.copy.Status
		s.CurrentReplicas += status.CurrentReplicas
		s.DesiredReplicas += status.DesiredReplicas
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
