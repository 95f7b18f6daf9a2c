package statefulset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// Reasons of the Progressing condition, which only the strategy Recreate has.
const (
	reasonRecreating = "RecreateInProgress"
	reasonRecreated  = "RecreateCompleted"
)

// report returns the set's status, and how long until another of its pods becomes available.
func report(m members, collisions int32) (status appsv1.StatefulSetStatus, wait time.Duration) {
	status = appsv1.StatefulSetStatus{
		ObservedGeneration: m.set.Generation, Replicas: int32(len(m.pods)),
		CurrentRevision: m.current, UpdateRevision: m.update, CollisionCount: &collisions,
	}
	for _, pod := range m.pods {
		if kit.PodReady(pod) && !kit.PodFinished(pod) {
			status.ReadyReplicas++
			available, left := kit.PodAvailable(pod, m.set.Spec.MinReadySeconds, m.now)
			if available {
				status.AvailableReplicas++
			}
			wait = reconcile.Sooner(wait, left)
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == m.current {
			status.CurrentReplicas++
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == m.update {
			status.UpdatedReplicas++
		}
	}
	if wanted := int32(m.end - m.start); status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
		status.CurrentRevision, status.CurrentReplicas = m.update, wanted
	}
	status.Conditions = m.conditions(status)
	return status, wait
}

func (m members) conditions(status appsv1.StatefulSetStatus) []appsv1.StatefulSetCondition {
	list := slices.Clone(m.set.Status.Conditions)
	old := reconcile.FindCondition(list, appsv1.StatefulSetProgressing)
	want := appsv1.StatefulSetCondition{Type: appsv1.StatefulSetProgressing, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(m.now)}
	switch {
	case !m.recreates() && old != nil && slices.Contains([]string{reasonRecreating, reasonRecreated}, old.Reason):
		reconcile.RemoveCondition(&list, want.Type)
		return list
	case !m.recreates():
		return list
	case len(m.outdated()) > 0:
		want.Reason, want.Message = reasonRecreating, "Deleting old revision pods"
	case status.CurrentRevision != m.update:
		want.Reason, want.Message = reasonRecreating, "Waiting for new-revision pods to be created"
	case old != nil:
		want.Status, want.Reason, want.Message = corev1.ConditionFalse, reasonRecreated, "All pods recreated successfully"
	default:
		return list
	}
	reconcile.SetCondition(&list, want)
	return list
}

// urgency ranks a status write. Someone may be waiting for the answer to an edit, for the end of a rollout, or to
// hear that the set has all its pods ready.
func urgency(m members, status appsv1.StatefulSetStatus, superseded bool) reconcile.Urgency {
	stored := m.set.Status
	wanted := int32(m.end - m.start)
	lost := status.AvailableReplicas < min(stored.AvailableReplicas, wanted)
	answersEdit := stored.ObservedGeneration != status.ObservedGeneration
	endsRollout := stored.CurrentRevision != status.CurrentRevision
	allReady := status.Replicas == wanted && status.ReadyReplicas == wanted
	return reconcile.StatusUrgency(lost, superseded, answersEdit || endsRollout || allReady)
}
