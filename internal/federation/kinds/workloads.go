package kinds

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

func mergeReplicaSet(hub *appsv1.ReplicaSet, parts []part[appsv1.ReplicaSet], m Members) {
	s := appsv1.ReplicaSetStatus{ObservedGeneration: m.generation(), Conditions: hub.Status.Conditions}
	for _, p := range parts {
		s.Replicas += p.copy.Status.Replicas
		s.FullyLabeledReplicas += p.copy.Status.FullyLabeledReplicas
		s.ReadyReplicas += p.copy.Status.ReadyReplicas
		s.AvailableReplicas += p.copy.Status.AvailableReplicas
	}
	hub.Status = s
}

func mergeDaemonSet(hub *appsv1.DaemonSet, parts []part[appsv1.DaemonSet], m Members) {
	s := appsv1.DaemonSetStatus{ObservedGeneration: m.generation(), Conditions: hub.Status.Conditions, CollisionCount: hub.Status.CollisionCount}
	for _, p := range parts {
		s.CurrentNumberScheduled += p.copy.Status.CurrentNumberScheduled
		s.NumberMisscheduled += p.copy.Status.NumberMisscheduled
		s.DesiredNumberScheduled += p.copy.Status.DesiredNumberScheduled
		s.NumberReady += p.copy.Status.NumberReady
		s.UpdatedNumberScheduled += p.copy.Status.UpdatedNumberScheduled
		s.NumberAvailable += p.copy.Status.NumberAvailable
		s.NumberUnavailable += p.copy.Status.NumberUnavailable
	}
	hub.Status = s
}

// deadlineExceeded is the reason that makes `kubectl rollout status` give up.
const deadlineExceeded = "ProgressDeadlineExceeded"

func mergeDeployment(hub *appsv1.Deployment, parts []part[appsv1.Deployment], m Members) {
	s := appsv1.DeploymentStatus{ObservedGeneration: m.generation(), Conditions: hub.Status.Conditions, CollisionCount: hub.Status.CollisionCount}
	var stalled, failure *appsv1.DeploymentCondition
	for _, p := range parts {
		s.Replicas += p.copy.Status.Replicas
		s.UpdatedReplicas += p.copy.Status.UpdatedReplicas
		s.ReadyReplicas += p.copy.Status.ReadyReplicas
		s.AvailableReplicas += p.copy.Status.AvailableReplicas
		s.UnavailableReplicas += p.copy.Status.UnavailableReplicas
		for _, c := range p.copy.Status.Conditions {
			c.Message = p.member + ": " + c.Message
			if c.Type == appsv1.DeploymentProgressing && c.Reason == deadlineExceeded {
				stalled = cmp.Or(stalled, &c)
			} else if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				failure = cmp.Or(failure, &c)
			}
		}
	}

	wanted := ptr.Deref(hub.Spec.Replicas, 1)
	available := appsv1.DeploymentCondition{Status: corev1.ConditionFalse, Reason: "MinimumReplicasUnavailable", Message: "The members have too few available replicas."}
	if s.AvailableReplicas >= wanted-maxUnavailable(hub) {
		available = appsv1.DeploymentCondition{Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable", Message: "The members have enough available replicas."}
	}
	progressing := appsv1.DeploymentCondition{Status: corev1.ConditionTrue, Reason: "ReplicaSetUpdated", Message: "The members are rolling out."}
	switch {
	case !m.observed():
	case stalled != nil:
		progressing = *stalled
	case hub.Spec.Paused:
		progressing = appsv1.DeploymentCondition{Status: corev1.ConditionUnknown, Reason: "DeploymentPaused", Message: "The rollout is paused."}
	case s.UpdatedReplicas == s.Replicas && s.AvailableReplicas >= wanted:
		progressing.Reason = "NewReplicaSetAvailable"
		progressing.Message = fmt.Sprintf("%d replicas are rolled out.", wanted)
	}
	now := metav1.NewTime(m.Now)
	setDeploymentCondition(&s, appsv1.DeploymentAvailable, &available, now)
	setDeploymentCondition(&s, appsv1.DeploymentProgressing, &progressing, now)
	setDeploymentCondition(&s, appsv1.DeploymentReplicaFailure, failure, now)
	hub.Status = s
}

func maxUnavailable(d *appsv1.Deployment) int32 {
	if d.Spec.Strategy.RollingUpdate == nil {
		return 0
	}
	replicas := int(ptr.Deref(d.Spec.Replicas, 1))
	n, _ := intstr.GetScaledValueFromIntOrPercent(d.Spec.Strategy.RollingUpdate.MaxUnavailable, replicas, false) // The API server has validated it.
	return int32(min(n, replicas))
}

// setDeploymentCondition removes the condition if c is nil. Its times change only when it does.
func setDeploymentCondition(s *appsv1.DeploymentStatus, name appsv1.DeploymentConditionType, c *appsv1.DeploymentCondition, now metav1.Time) {
	if c == nil {
		reconcile.RemoveCondition(&s.Conditions, name)
		return
	}
	old := reconcile.FindCondition(s.Conditions, name)
	if old == nil || old.Status != c.Status || old.Reason != c.Reason || old.Message != c.Message {
		reconcile.SetCondition(&s.Conditions, appsv1.DeploymentCondition{
			Type: name, Status: c.Status, Reason: c.Reason, Message: c.Message, LastUpdateTime: now, LastTransitionTime: now,
		})
	}
}

// RolledOut reports whether a workload has no pod of an earlier spec, as far as its kind's status tells.
func RolledOut(c *Object) bool {
	observed := Int(c, "status", "observedGeneration") >= c.GetGeneration()
	switch c.GetKind() {
	case "Deployment", "StatefulSet":
		return observed && Int(c, "status", "updatedReplicas") >= Int(c, "status", "replicas")
	case "DaemonSet":
		return observed && Int(c, "status", "updatedNumberScheduled") >= Int(c, "status", "currentNumberScheduled")
	}
	return true
}
