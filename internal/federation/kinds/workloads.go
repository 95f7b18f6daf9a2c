package kinds

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

func mergeReplicaSet(hub *appsv1.ReplicaSet, parts []part[appsv1.ReplicaSet], m Members) {
	f := figures{m, m.Record.Each}
	s := appsv1.ReplicaSetStatus{
		ObservedGeneration: m.generation(), Conditions: hub.Status.Conditions, Replicas: f.replicas(),
		FullyLabeledReplicas: f.count("fullyLabeledReplicas"), ReadyReplicas: f.count("readyReplicas"), AvailableReplicas: f.count("availableReplicas"),
	}
	var failure *appsv1.ReplicaSetCondition
	for _, p := range parts {
		if c := reconcile.FindCondition(p.copy.Status.Conditions, appsv1.ReplicaSetReplicaFailure); c != nil && c.Status == corev1.ConditionTrue {
			c.Message = p.member + ": " + c.Message
			failure = cmp.Or(failure, c)
		}
	}
	if failure == nil {
		reconcile.RemoveCondition(&s.Conditions, appsv1.ReplicaSetReplicaFailure)
	} else {
		reconcile.ReplaceCondition(&s.Conditions, *failure)
	}
	hub.Status = s
}

func mergeReplicationController(hub *corev1.ReplicationController, _ []part[corev1.ReplicationController], m Members) {
	f := figures{m, true}
	hub.Status = corev1.ReplicationControllerStatus{
		ObservedGeneration: m.generation(), Replicas: f.replicas(),
		FullyLabeledReplicas: f.count("fullyLabeledReplicas"), ReadyReplicas: f.count("readyReplicas"), AvailableReplicas: f.count("availableReplicas"),
	}
}

func mergeStatefulSet(hub *appsv1.StatefulSet, _ []part[appsv1.StatefulSet], m Members) {
	f := figures{m, true}
	s := appsv1.StatefulSetStatus{
		ObservedGeneration: m.generation(), Conditions: hub.Status.Conditions, CollisionCount: hub.Status.CollisionCount, Replicas: f.replicas(),
		ReadyReplicas: f.count("readyReplicas"), AvailableReplicas: f.count("availableReplicas"),
		CurrentReplicas: f.count("currentReplicas"), UpdatedReplicas: f.count("updatedReplicas"),
	}
	// Tools only ask whether the two revisions differ. Overrides give each member names of its own for them.
	for _, c := range m.counted() {
		current, update := Text(c, "status", "currentRevision"), Text(c, "status", "updateRevision")
		firstRolling := current != update && s.CurrentRevision == s.UpdateRevision
		if s.UpdateRevision == "" || firstRolling {
			s.CurrentRevision = current
			s.UpdateRevision = update
		}
	}
	hub.Status = s
}

// mergeDaemonSet adds up, since the spec has no number to compare with. Sums cannot show that a member's copy is
// missing, so the generation counts as unobserved meanwhile.
func mergeDaemonSet(hub *appsv1.DaemonSet, _ []part[appsv1.DaemonSet], m Members) {
	f := figures{m, false}
	s := appsv1.DaemonSetStatus{
		ObservedGeneration: m.generation(), Conditions: hub.Status.Conditions, CollisionCount: hub.Status.CollisionCount,
		DesiredNumberScheduled: f.count("desiredNumberScheduled"), CurrentNumberScheduled: f.count("currentNumberScheduled"),
		UpdatedNumberScheduled: f.count("updatedNumberScheduled"), NumberMisscheduled: f.count("numberMisscheduled"),
		NumberReady: f.count("numberReady"), NumberAvailable: f.count("numberAvailable"), NumberUnavailable: f.count("numberUnavailable"),
	}
	if slices.ContainsFunc(m.counted(), func(c *Object) bool { return Int(c, "status", "observedGeneration") == 0 }) {
		s.ObservedGeneration = max(0, min(s.ObservedGeneration, hub.Generation-1))
	}
	hub.Status = s
}

// deadlineExceeded is the reason that makes `kubectl rollout status` give up.
const deadlineExceeded = "ProgressDeadlineExceeded"

func mergeDeployment(hub *appsv1.Deployment, parts []part[appsv1.Deployment], m Members) {
	f := figures{m, m.Record.Each}
	s := appsv1.DeploymentStatus{
		ObservedGeneration: m.generation(), Conditions: hub.Status.Conditions, CollisionCount: hub.Status.CollisionCount, Replicas: f.replicas(),
		UpdatedReplicas: f.count("updatedReplicas"), ReadyReplicas: f.count("readyReplicas"), AvailableReplicas: f.count("availableReplicas"),
		UnavailableReplicas: f.count("unavailableReplicas"),
	}
	wanted := ptr.Deref(hub.Spec.Replicas, 1)
	// A figure that no member has reported yet would cost a write of its own.
	reported := slices.ContainsFunc(m.counted(), func(c *Object) bool { return Int(c, "status", "observedGeneration") > 0 })
	if f.whole && reported {
		s.UnavailableReplicas = max(0, wanted-s.AvailableReplicas)
	}
	var stalled, failure *appsv1.DeploymentCondition
	for _, p := range parts {
		// A member that waits, or is being replaced, keeps the verdict on an earlier template.
		e := m.Record.Members[p.member]
		judged := !e.Waits && e.Stays != placement.AwaitsReplacement
		for _, c := range p.copy.Status.Conditions {
			c.Message = p.member + ": " + c.Message
			if c.Type == appsv1.DeploymentProgressing && c.Reason == deadlineExceeded && judged {
				stalled = cmp.Or(stalled, &c)
			} else if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				failure = cmp.Or(failure, &c)
			}
		}
	}

	available := appsv1.DeploymentCondition{Status: corev1.ConditionFalse, Reason: "MinimumReplicasUnavailable", Message: "The members have too few available replicas."}
	if s.AvailableReplicas >= wanted-maxUnavailable(hub) {
		available = appsv1.DeploymentCondition{Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable", Message: "The members have enough available replicas."}
	}
	progressing := appsv1.DeploymentCondition{Status: corev1.ConditionTrue, Reason: "ReplicaSetUpdated", Message: "The members are rolling out."}
	switch {
	case m.Halt != "":
		progressing = haltedCondition(m.Halt)
	case m.blocked() && !hub.Spec.Paused && s.ObservedGeneration == hub.Generation:
		progressing = blockedCondition(hub, m.Now)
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
	return int32(resolveBudget(*d.Spec.Strategy.RollingUpdate, int64(ptr.Deref(d.Spec.Replicas, 1))).Unavailable)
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
	switch c.GetKind() {
	case "Deployment", "StatefulSet", "DaemonSet":
		return Int(c, "status", "observedGeneration") >= c.GetGeneration() && !hasOldPods(c)
	}
	return true
}

func hasOldPods(c *Object) bool {
	switch c.GetKind() {
	case "Deployment", "StatefulSet":
		return Int(c, "status", "updatedReplicas") < Int(c, "status", "replicas")
	case "DaemonSet":
		return Int(c, "status", "updatedNumberScheduled") < Int(c, "status", "currentNumberScheduled")
	}
	return false
}
