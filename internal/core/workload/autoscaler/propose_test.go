package autoscaler

import (
	"strconv"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func readyPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}}}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func TestByPods(t *testing.T) {
	const fails = -1
	tests := []struct {
		name     string
		replicas int32
		// pods gives each pod's utilization, against a goal of 50, or its state.
		pods string
		want int32
	}{
		{"up", 2, "100 100", 4},
		{"down", 4, "10 10 10 20", 1},
		{"at the edge of the tolerance", 2, "55 55", 2},
		{"past it", 2, "56 56", 3},
		{"unmeasured pods count as idle going up", 4, "150 150 unmeasured unmeasured", 6},
		{"which may cancel the change", 4, "80 80 unmeasured unmeasured", 4},
		{"and as fully used going down", 6, "0 0 0 0 0 unmeasured", 2},
		{"which may cancel that too", 2, "20 unmeasured", 2},
		{"pending pods count as idle going up", 3, "100 pending pending", 3},
		{"and not at all going down", 4, "20 20 20 pending", 2},
		{"failed pods are left out", 2, "100 100 failed", 4},
		{"overload never shrinks a target that lacks pods", 10, "100 100", 10},
		{"an absurd value does not overflow", 2, "1e30 1e30", 1<<31 - 1},
		{"no sample", 2, "unmeasured pending", fails},
		{"no pod", 2, "", fails},
		{"no request", 2, "10 unbounded", fails},
	}
	for _, tt := range tests {
		target := target{replicas: tt.replicas, down: 0.1, up: 0.1}
		m := podMetric{samples: map[string]sample{}, resource: "cpu", goal: autoscalingv2.MetricTarget{AverageUtilization: new(int32(50))}}
		for i, word := range strings.Fields(tt.pods) {
			pod := readyPod(strconv.Itoa(i))
			switch target.pods = append(target.pods, pod); word {
			case "unmeasured":
			case "pending":
				pod.Status.Phase = corev1.PodPending
			case "failed":
				pod.Status.Phase = corev1.PodFailed
			case "unbounded":
				pod.Spec.Containers[0].Resources.Requests = nil
			default:
				m.samples[pod.Name] = sample{value: milli(resource.MustParse(word)) / 1000}
			}
		}
		p, err := target.byPods(m)
		if err != nil {
			p.replicas = fails
		}
		if p.replicas != tt.want {
			t.Errorf("%s: got %d (%v), want %d", tt.name, p.replicas, err, tt.want)
		}
	}
}

func TestMemoryIsShownInBinaryUnits(t *testing.T) {
	for name, want := range map[corev1.ResourceName]string{corev1.ResourceMemory: "100Mi", corev1.ResourceCPU: "104857600", "": "104857600"} {
		p, err := target{replicas: 1, pods: []*corev1.Pod{readyPod("a")}}.byPods(podMetric{
			resource: name, samples: map[string]sample{"a": {value: 100 << 20 * 1000}},
			goal: autoscalingv2.MetricTarget{AverageValue: new(resource.MustParse("1Gi"))},
		})
		if err != nil || p.current.AverageValue.String() != want {
			t.Errorf("%q: got %v, %v; want %s", name, p.current.AverageValue, err, want)
		}
	}
}

func TestByTotal(t *testing.T) {
	ten := resource.MustParse("10")
	total, each := autoscalingv2.MetricTarget{Type: "Value", Value: &ten}, autoscalingv2.MetricTarget{Type: "AverageValue", AverageValue: &ten}
	tests := []struct {
		name           string
		goal           autoscalingv2.MetricTarget
		value          float64
		replicas, want int32
	}{
		{"total", total, 25, 2, 5},
		{"total within tolerance", total, 10.5, 2, 2},
		{"total from zero", total, 25, 0, 3},
		{"average", each, 45, 2, 5},
		{"average within tolerance", each, 21, 2, 2},
		{"average stays at zero", each, 0, 0, 0},
		{"a negative value", each, -50, 2, 0},
	}
	for _, tt := range tests {
		target := target{replicas: tt.replicas, observed: tt.replicas, pods: []*corev1.Pod{readyPod("a"), readyPod("b")}[:tt.replicas], down: 0.1, up: 0.1}
		if p, err := target.byTotal(tt.value*1000, tt.goal); err != nil || p.replicas != tt.want {
			t.Errorf("%s: got %d (%v), want %d", tt.name, p.replicas, err, tt.want)
		}
	}
}

func TestWarmingUp(t *testing.T) {
	tests := []struct {
		name                    string
		ready                   corev1.ConditionStatus
		started, since, sampled time.Duration
		want                    bool
	}{
		{"new and unready", "False", 60, 60, 1, true},
		{"new, sampled before it was ready", "True", 60, 10, 20, true},
		{"new, sampled since", "True", 60, 10, 5, false},
		{"old and never ready", "False", 900, 890, 1, true},
		{"old, unready under load", "False", 900, 10, 1, false},
	}
	for _, tt := range tests {
		pod := readyPod("a")
		pod.Status.StartTime = &metav1.Time{Time: now.Add(-tt.started * time.Second)}
		pod.Status.Conditions[0].Status, pod.Status.Conditions[0].LastTransitionTime = tt.ready, metav1.NewTime(now.Add(-tt.since*time.Second))
		if got := Defaults.warmingUp(pod, sample{taken: now.Add(-tt.sampled * time.Second)}, now); got != tt.want {
			t.Errorf("%s: got %v", tt.name, got)
		}
	}
}
