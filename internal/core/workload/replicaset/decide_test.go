package replicaset

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func setOf(replicas int32) set {
	return replicaSets.read(&appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, MinReadySeconds: 10}})
}

func readyFor(d time.Duration) *corev1.Pod {
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-d))}
	return &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{ready}}}
}

var (
	available, warming, starting = readyFor(time.Hour), readyFor(7 * time.Second), &corev1.Pod{}
	terminating                  = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: now}}}
	pods                         = []*corev1.Pod{available, warming, starting, terminating}
)

func TestDecide(t *testing.T) {
	deleted := setOf(9)
	deleted.SetDeletionTimestamp(&metav1.Time{Time: now})
	for name, tt := range map[string]struct {
		set  set
		want plan
	}{
		"enough pods":                   {setOf(3), plan{}},
		"a terminating pod is replaced": {setOf(4), plan{Create: 1}},
		"a large set takes turns":       {setOf(1000), plan{Create: maxPerSync, Partial: true}},
		"the cheapest pods go":          {setOf(1), plan{Delete: []*corev1.Pod{starting, warming}}},
		"a deleted set is left alone":   {deleted, plan{}},
	} {
		if diff := cmp.Diff(tt.want, decide(tt.set, pods, func() []*corev1.Pod { return nil }, now)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestStatus(t *testing.T) {
	want := appsv1.ReplicaSetStatus{Replicas: 3, FullyLabeledReplicas: 3, ReadyReplicas: 2, AvailableReplicas: 1, TerminatingReplicas: new(int32(1))}
	s := setOf(3)
	got, wait := count(s, pods, now)
	if diff := cmp.Diff(want, got); diff != "" || wait != 3*time.Second {
		t.Errorf("wait %v, status (-want +got):\n%s", wait, diff)
	}
	if want.TerminatingReplicas = nil; !sameStatus(want, got) {
		t.Error("a field that the server drops would be written for ever")
	}
	s.status.AvailableReplicas = 1
	for _, tt := range []struct {
		available  int32
		superseded bool
		want       reconcile.Urgency
	}{
		{0, false, reconcile.Urgent}, {0, true, reconcile.Urgent},
		{2, false, reconcile.Paced}, {2, true, reconcile.Provisional},
		{3, false, reconcile.Urgent},
	} {
		got.AvailableReplicas = tt.available
		if u := urgency(s, got, tt.superseded); u != tt.want {
			t.Errorf("from 1 of 3 available to %+v: the urgency is %v", tt, u)
		}
	}
}

func TestTheFirstFailureStaysUntilSuccess(t *testing.T) {
	failed := withFailure(withFailure(nil, plan{Create: 1}, errors.New("first"), now), plan{Create: 1}, errors.New("second"), now)
	if len(failed) != 1 || failed[0].Message != "first" || len(withFailure(failed, plan{}, nil, now)) != 0 {
		t.Errorf("conditions: %+v", failed)
	}
}
