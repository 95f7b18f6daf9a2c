package reconcile

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWritingAConditionIntoAList(t *testing.T) {
	type list = []corev1.PodCondition
	ready := func(status corev1.ConditionStatus, reason string, second int64) corev1.PodCondition {
		return corev1.PodCondition{Type: corev1.PodReady, Status: status, Reason: reason, LastTransitionTime: metav1.Unix(second, 0)}
	}
	other, want := corev1.PodCondition{Type: "Other", Status: "True"}, ready("True", "New", 2)
	for _, tt := range []struct {
		name                                string
		before, replaced, set, transitioned list
	}{
		{"a new one goes last", list{other}, list{other, want}, list{other, want}, list{other, want}},
		{"a new status takes the old place", list{ready("False", "Old", 1), other}, list{want, other}, list{want, other}, list{want, other}},
		{"the same status", list{ready("True", "Old", 1)}, list{want}, list{ready("True", "New", 1)}, list{ready("True", "Old", 1)}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			check := func(what string, change func(*list), wanted list) {
				got := slices.Clone(tt.before)
				change(&got)
				if !slices.Equal(got, wanted) {
					t.Errorf("%s: got %v, want %v", what, got, wanted)
				}
			}
			check("replace", func(l *list) { ReplaceCondition(l, want) }, tt.replaced)
			check("set", func(l *list) { SetCondition(l, want) }, tt.set)
			check("transition", func(l *list) {
				if changed := TransitionCondition(l, want); changed == slices.Equal(*l, tt.before) {
					t.Errorf("transition reports a change: %v", changed)
				}
			}, tt.transitioned)
		})
	}
}

func TestEveryTypeOfCondition(t *testing.T) {
	checkType(t, corev1.PodCondition{Type: "A", Status: "True"})
	checkType(t, corev1.NodeCondition{Type: "A", Status: "True"})
	checkType(t, corev1.NamespaceCondition{Type: "A", Status: "True"})
	checkType(t, corev1.PersistentVolumeClaimCondition{Type: "A", Status: "True"})
	checkType(t, appsv1.DeploymentCondition{Type: "A", Status: "True"})
	checkType(t, appsv1.ReplicaSetCondition{Type: "A", Status: "True"})
	checkType(t, appsv1.StatefulSetCondition{Type: "A", Status: "True"})
	checkType(t, batchv1.JobCondition{Type: "A", Status: "True"})
	checkType(t, autoscalingv2.HorizontalPodAutoscalerCondition{Type: "A", Status: "True"})
}

func checkType[C Condition](t *testing.T, a C) {
	t.Helper()
	list := []C{a}
	if FindCondition(list, "A") != &list[0] || FindCondition(list, "B") != nil {
		t.Errorf("%T: finds the wrong one", a)
	}
	if !ConditionTrue(list, "A") || ConditionTrue(list, "B") || ConditionTrue(make([]C, 1), "") {
		t.Errorf("%T: the wrong one is true", a)
	}
	RemoveCondition(&list, "A")
	if len(list) != 0 {
		t.Errorf("%T: is not removed", a)
	}
}
