package replicaset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// maxPerSync is the most pods that one sync creates or deletes, so that a large set takes turns with others.
// Each sync starts slowly again, so a number below the incumbent's would make a scale-up behind a slow webhook slower than its.
const maxPerSync = 500

type plan struct {
	Create int
	Delete []*corev1.Pod
	// Partial is set if the set needs more than maxPerSync.
	Partial bool
}

// decide compares a set with its own pods. related gives the pods of all the sets that share its owner.
func decide(s set, pods []*corev1.Pod, related func() []*corev1.Pod, now time.Time) plan {
	if s.GetDeletionTimestamp() != nil {
		return plan{}
	}
	active := kit.Filter(pods, kit.PodActive)
	missing := int(s.replicas) - len(active)
	if missing >= 0 {
		return plan{Create: min(missing, maxPerSync), Partial: missing > maxPerSync}
	}
	kit.SortPodsForDeletion(active, related(), now)
	return plan{Delete: active[:min(-missing, maxPerSync)], Partial: -missing > maxPerSync}
}

// count returns the set's status, and how long until another of its pods becomes available.
func count(s set, pods []*corev1.Pod, now time.Time) (status appsv1.ReplicaSetStatus, wait time.Duration) {
	status = appsv1.ReplicaSetStatus{ObservedGeneration: s.GetGeneration(), Conditions: s.status.Conditions, TerminatingReplicas: new(int32)}
	template := labels.ValidatedSetSelector(s.template.Labels)
	for _, pod := range pods {
		if kit.PodTerminating(pod) {
			*status.TerminatingReplicas++
		}
		if !kit.PodActive(pod) {
			continue
		}
		status.Replicas++
		if template.Matches(labels.Set(pod.Labels)) {
			status.FullyLabeledReplicas++
		}
		if kit.PodReady(pod) {
			status.ReadyReplicas++
		}
		available, left := kit.PodAvailable(pod, s.minReadySeconds, now)
		if available {
			status.AvailableReplicas++
		}
		wait = reconcile.Sooner(wait, left)
	}
	return status, wait
}

// withFailure sets the ReplicaFailure condition from the outcome of a plan. While failures go on the
// first message stays: each names another generated pod, and rewriting it would wake the set for ever.
func withFailure(conditions []appsv1.ReplicaSetCondition, p plan, failure error, now time.Time) []appsv1.ReplicaSetCondition {
	reason := kit.FailedCreate
	if len(p.Delete) > 0 {
		reason = kit.FailedDelete
	}
	old := reconcile.FindCondition(conditions, appsv1.ReplicaSetReplicaFailure)
	if failure != nil && old != nil && old.Reason == reason {
		return conditions
	}
	conditions = slices.Clone(conditions)
	reconcile.RemoveCondition(&conditions, appsv1.ReplicaSetReplicaFailure)
	if failure == nil {
		return conditions
	}
	return append(conditions, appsv1.ReplicaSetCondition{
		Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now), Reason: reason, Message: failure.Error(),
	})
}

// sameStatus reports whether writing the status would change nothing that matters. A stored status
// without terminatingReplicas may come from a server that drops the field, so that alone is no reason to write.
func sameStatus(stored, status appsv1.ReplicaSetStatus) bool {
	if stored.TerminatingReplicas == nil {
		status.TerminatingReplicas = nil
	}
	return equality.Semantic.DeepEqual(stored, status)
}

// urgency ranks a status write. Someone may be waiting to hear that the set has all its pods available and no
// others, or that a failure has begun or ended.
func urgency(s set, status appsv1.ReplicaSetStatus, superseded bool) reconcile.Urgency {
	complete := func(status appsv1.ReplicaSetStatus) bool {
		return status.ObservedGeneration == s.GetGeneration() && status.Replicas == s.replicas && status.AvailableReplicas == s.replicas
	}
	lost := status.AvailableReplicas < min(s.status.AvailableReplicas, s.replicas)
	justCompleted := complete(status) && !complete(s.status)
	failureChanged := len(status.Conditions) != len(s.status.Conditions)
	return reconcile.StatusUrgency(lost, superseded, justCompleted || failureChanged)
}
