package backends

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWithdraws(t *testing.T) {
	web := map[string]string{"app": "web"}
	pod := func(edits ...func(*corev1.Pod)) *corev1.Pod {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: web}, Status: corev1.PodStatus{
			PodIPs:     []corev1.PodIP{{IP: "10.0.0.1"}},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}}
		for _, edit := range edits {
			edit(p)
		}
		return p
	}
	unready := func(p *corev1.Pod) { p.Status.Conditions = nil }
	terminating := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }
	failed := func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }
	unlabelled := func(p *corev1.Pod) { p.Labels = nil }
	moved := func(p *corev1.Pod) { p.Status.PodIPs[0].IP = "10.0.0.2" }
	for _, tt := range []struct {
		name            string
		old, pod        *corev1.Pod
		publishNotReady bool
		want            bool
	}{
		{name: "a pod arrives", pod: pod()},
		{name: "a pod becomes ready", old: pod(unready), pod: pod()},
		{name: "a pod comes to be selected", old: pod(unlabelled), pod: pod()},
		{name: "an unready pod goes", old: pod(unready)},
		{name: "a ready pod goes", old: pod(), want: true},
		{name: "a pod is told to stop", old: pod(), pod: pod(terminating), want: true},
		{name: "a stopping pod stops serving", old: pod(terminating), pod: pod(terminating, unready), want: true},
		{name: "a pod becomes unready", old: pod(), pod: pod(unready), want: true},
		{name: "a pod fails", old: pod(), pod: pod(failed), want: true},
		{name: "a pod is no longer selected", old: pod(), pod: pod(unlabelled), want: true},
		{name: "a pod's address changes", old: pod(), pod: pod(moved), want: true},
		{name: "a published unready pod goes", old: pod(unready), publishNotReady: true, want: true},
		{name: "a pod that stays published becomes unready", old: pod(), pod: pod(unready), publishNotReady: true},
	} {
		service := &corev1.Service{Spec: corev1.ServiceSpec{Selector: web, PublishNotReadyAddresses: tt.publishNotReady}}
		if got := withdraws(service, tt.old, tt.pod); got != tt.want {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
}
