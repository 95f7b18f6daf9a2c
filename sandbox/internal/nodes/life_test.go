package nodes

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestAdvance(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	deleted := func(finalizers ...string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Status.Phase, p.Finalizers = corev1.PodRunning, finalizers
			p.DeletionTimestamp, p.DeletionGracePeriodSeconds = &metav1.Time{Time: now.Add(30 * time.Second)}, ptr.To[int64](30)
		}
	}
	forced := func(ago time.Duration) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.DeletionTimestamp, p.DeletionGracePeriodSeconds = &metav1.Time{Time: now.Add(-ago)}, ptr.To[int64](0)
		}
	}
	runs := func(policy corev1.RestartPolicy, command ...string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.RestartPolicy, p.Spec.Containers[0].Command = policy, command }
	}
	type outcome struct {
		phase         corev1.PodPhase
		ready, remove bool
		exit          int32
		wait          time.Duration
	}
	tests := []struct {
		name        string
		annotations map[string]string
		edit        func(*corev1.Pod)
		want        outcome
	}{
		{"becomes ready", nil, nil, outcome{phase: corev1.PodRunning, ready: true}},
		{"stays unready", map[string]string{stateAnnotation: "unready"}, nil, outcome{phase: corev1.PodRunning}},
		{"stays pending", map[string]string{stateAnnotation: "pending"}, nil, outcome{phase: corev1.PodPending}},
		{"an unknown state starts nothing", map[string]string{stateAnnotation: "redy"}, nil, outcome{phase: corev1.PodPending}},
		{"succeeds", map[string]string{stateAnnotation: "succeeded"}, nil, outcome{phase: corev1.PodSucceeded}},
		{"fails with its code", map[string]string{stateAnnotation: "failed", exitCodeAnnotation: "42"}, nil, outcome{phase: corev1.PodFailed, exit: 42}},
		{"a missing image never starts", nil, func(p *corev1.Pod) { p.Spec.Containers[0].Image = "web:404" }, outcome{phase: corev1.PodPending}},
		{"exit 0 succeeds", nil, runs("Never", "/bin/sh", "-c", "exit 0"), outcome{phase: corev1.PodSucceeded}},
		{"exit 3 fails", nil, runs("Never", "sh", "-c", "exit 3"), outcome{phase: corev1.PodFailed, exit: 3}},
		{"a pod that restarts never ends", nil, runs("Always", "sh", "-c", "exit 3"), outcome{phase: corev1.PodRunning, ready: true}},
		{"the annotation outranks the command", map[string]string{stateAnnotation: "unready"}, runs("Never", "sh", "-c", "exit 0"), outcome{phase: corev1.PodRunning}},
		{"runs first", map[string]string{stateAnnotation: "failed", afterAnnotation: "5s"}, nil, outcome{phase: corev1.PodRunning, ready: true, wait: 5 * time.Second}},
		{"a closed gate holds readiness", nil, func(p *corev1.Pod) { p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "x"}} }, outcome{phase: corev1.PodRunning}},
		{"deletion is finished", nil, deleted(), outcome{phase: corev1.PodRunning, remove: true}},
		{"a finalizer's owner sees the end", nil, deleted("a/b"), outcome{phase: corev1.PodFailed, exit: 143, remove: true}},
		{"a forced delete is left to the API server", nil, forced(0), outcome{phase: corev1.PodPending, wait: removalPatience}},
		{"a delete that stopped half way is finished", nil, forced(time.Minute), outcome{phase: corev1.PodPending, remove: true}},
		{"lingers no longer than its grace", map[string]string{lingerAnnotation: "1h"}, deleted(), outcome{phase: corev1.PodRunning, wait: 30 * time.Second}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}}, Status: corev1.PodStatus{Phase: corev1.PodPending}}
			pod.Annotations = tt.annotations
			if tt.edit != nil {
				tt.edit(pod)
			}
			next := advance(pod, now)
			got := outcome{phase: next.status.Phase, remove: next.remove, wait: next.wait}
			for _, c := range next.status.Conditions {
				got.ready = got.ready || c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			}
			for _, c := range next.status.ContainerStatuses {
				if c.State.Terminated != nil {
					got.exit = c.State.Terminated.ExitCode
				}
			}
			if got != tt.want {
				t.Errorf("got %+v, want %+v", got, tt.want)
			}
			pod.Status = next.status
			if again := advance(pod, now.Add(time.Second)); !equality.Semantic.DeepEqual(again.status, pod.Status) {
				t.Errorf("a second later the status is rewritten: %+v", again.status)
			}
		})
	}
}
