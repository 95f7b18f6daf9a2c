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
func report(state setState, collisions int32) (status appsv1.StatefulSetStatus, wait time.Duration) {
	status = appsv1.StatefulSetStatus{
		ObservedGeneration: state.set.Generation, Replicas: int32(len(state.pods)),
		CurrentRevision: state.current, UpdateRevision: state.update, CollisionCount: &collisions,
	}
	for _, pod := range state.pods {
		if kit.PodReady(pod) && !kit.PodFinished(pod) {
			status.ReadyReplicas++
			available, left := kit.PodAvailable(pod, state.set.Spec.MinReadySeconds, state.now)
			if available {
				status.AvailableReplicas++
			}
			wait = reconcile.Sooner(wait, left)
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == state.current {
			status.CurrentReplicas++
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == state.update {
			status.UpdatedReplicas++
		}
	}
	wanted := int32(state.end - state.start)
	if status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
		status.CurrentRevision = state.update
		status.CurrentReplicas = wanted
	}
	status.Conditions = state.conditions(status)
	return status, wait
}

func (state setState) conditions(status appsv1.StatefulSetStatus) []appsv1.StatefulSetCondition {
	list := slices.Clone(state.set.Status.Conditions)
	old := reconcile.FindCondition(list, appsv1.StatefulSetProgressing)
	want := appsv1.StatefulSetCondition{Type: appsv1.StatefulSetProgressing, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(state.now)}
	switch {
	case !state.recreates() && old != nil && slices.Contains([]string{reasonRecreating, reasonRecreated}, old.Reason):
		reconcile.RemoveCondition(&list, want.Type)
		return list
	case !state.recreates():
		return list
	case len(state.outdated()) > 0:
		want.Reason = reasonRecreating
		want.Message = "Pods of an earlier template have to go before any new pod starts"
	case status.CurrentRevision != state.update:
		want.Reason = reasonRecreating
		want.Message = "The earlier pods have gone, and not all new pods are ready yet"
	case old != nil:
		want.Status = corev1.ConditionFalse
		want.Reason = reasonRecreated
		want.Message = "Every pod has the current template"
	default:
		return list
	}
	reconcile.SetCondition(&list, want)
	return list
}

// urgency ranks a status write. Someone may be waiting for the answer to an edit, for the end of a rollout, or to
// hear that the set has all its pods ready.
func urgency(state setState, status appsv1.StatefulSetStatus, superseded bool) reconcile.Urgency {
	stored := state.set.Status
	wanted := int32(state.end - state.start)
	lost := status.AvailableReplicas < min(stored.AvailableReplicas, wanted)
	answersEdit := stored.ObservedGeneration != status.ObservedGeneration
	endsRollout := stored.CurrentRevision != status.CurrentRevision
	allReady := status.Replicas == wanted && status.ReadyReplicas == wanted
	return reconcile.StatusUrgency(lost, superseded, answersEdit || endsRollout || allReady)
}
