package disruption

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestDecide(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var pods []*corev1.Pod
	for _, name := range []string{"a", "b", "c", "deleted"} {
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
	}
	pods[3].DeletionTimestamp = &metav1.Time{}
	type spec = policyv1.PodDisruptionBudgetSpec
	type outcome struct {
		expected, desired, healthy, allowed, disrupted int32
		wait                                           time.Duration
	}
	evicted := func(name string, ago time.Duration) map[string]metav1.Time {
		return map[string]metav1.Time{name: metav1.NewTime(now.Add(-ago))}
	}
	one := spec{MinAvailable: new(intstr.Parse("1"))}
	tests := []struct {
		name      string
		spec      spec
		scale     int32
		disrupted map[string]metav1.Time
		want      outcome
	}{
		{"an integer minimum goes by the pods", one, 9, nil, outcome{4, 1, 3, 2, 0, 0}},
		{"a minimum rounds up", spec{MinAvailable: new(intstr.Parse("34%"))}, 3, nil, outcome{3, 2, 3, 1, 0, 0}},
		{"a maximum rounds up", spec{MaxUnavailable: new(intstr.Parse("1%"))}, 3, nil, outcome{3, 2, 3, 1, 0, 0}},
		{"nothing expected allows nothing", spec{MaxUnavailable: new(intstr.Parse("1"))}, 0, nil, outcome{0, 0, 3, 0, 0, 0}},
		{"no limit allows nothing", spec{}, 0, nil, outcome{0, 0, 3, 0, 0, 0}},
		{"an evicted pod is unhealthy for a while", one, 0, evicted("a", 90*time.Second), outcome{4, 1, 2, 1, 1, 30 * time.Second}},
		{"and then counts again", one, 0, evicted("a", 2*time.Minute), outcome{4, 1, 3, 2, 0, 0}},
		{"a deleted pod's entry goes", one, 0, evicted("deleted", 0), outcome{4, 1, 3, 2, 0, 0}},
	}
	for _, tt := range tests {
		v := decide(&budget{Spec: tt.spec, Status: policyv1.PodDisruptionBudgetStatus{DisruptedPods: tt.disrupted}}, pods, tt.scale, now)
		s := v.status
		if got := (outcome{s.ExpectedPods, s.DesiredHealthy, s.CurrentHealthy, s.DisruptionsAllowed, int32(len(s.DisruptedPods)), v.wait}); got != tt.want {
			t.Errorf("%s: got %+v, want %+v", tt.name, got, tt.want)
		}
	}
}
