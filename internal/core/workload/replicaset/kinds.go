package replicaset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// set is a ReplicaSet or a ReplicationController.
type set struct {
	kind.Object
	replicas, minReadySeconds int32
	template                  *corev1.PodTemplateSpec
	status                    appsv1.ReplicaSetStatus
}

// adapter translates between a kind and the logic that both share.
type adapter[T kind.Object] struct {
	kind       kind.Whole[T]
	selector   func(T) *metav1.LabelSelector
	read       func(T) set
	withStatus func(T, appsv1.ReplicaSetStatus) T
}

var replicaSets = adapter[*appsv1.ReplicaSet]{
	kind:     kind.ReplicaSet,
	selector: func(rs *appsv1.ReplicaSet) *metav1.LabelSelector { return rs.Spec.Selector },
	read: func(rs *appsv1.ReplicaSet) set {
		return set{
			Object: rs, replicas: ptr.Deref(rs.Spec.Replicas, 1), minReadySeconds: rs.Spec.MinReadySeconds,
			template: &rs.Spec.Template, status: rs.Status,
		}
	},
	withStatus: func(rs *appsv1.ReplicaSet, status appsv1.ReplicaSetStatus) *appsv1.ReplicaSet {
		changed := *rs
		changed.Status = status
		return &changed
	},
}

var replicationControllers = adapter[*corev1.ReplicationController]{
	kind: kind.ReplicationController,
	selector: func(rc *corev1.ReplicationController) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: rc.Spec.Selector}
	},
	read: func(rc *corev1.ReplicationController) set {
		status := appsv1.ReplicaSetStatus{
			Replicas: rc.Status.Replicas, FullyLabeledReplicas: rc.Status.FullyLabeledReplicas, ReadyReplicas: rc.Status.ReadyReplicas,
			AvailableReplicas: rc.Status.AvailableReplicas, ObservedGeneration: rc.Status.ObservedGeneration,
		}
		for _, c := range rc.Status.Conditions {
			status.Conditions = append(status.Conditions, appsv1.ReplicaSetCondition{
				Type: appsv1.ReplicaSetConditionType(c.Type), Status: c.Status, LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
			})
		}
		return set{
			Object: rc, replicas: ptr.Deref(rc.Spec.Replicas, 1), minReadySeconds: rc.Spec.MinReadySeconds,
			template: rc.Spec.Template, status: status,
		}
	},
	withStatus: func(rc *corev1.ReplicationController, status appsv1.ReplicaSetStatus) *corev1.ReplicationController {
		changed := *rc
		changed.Status = corev1.ReplicationControllerStatus{
			Replicas: status.Replicas, FullyLabeledReplicas: status.FullyLabeledReplicas, ReadyReplicas: status.ReadyReplicas,
			AvailableReplicas: status.AvailableReplicas, ObservedGeneration: status.ObservedGeneration,
		}
		for _, c := range status.Conditions {
			changed.Status.Conditions = append(changed.Status.Conditions, corev1.ReplicationControllerCondition{
				Type: corev1.ReplicationControllerConditionType(c.Type), Status: c.Status, LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
			})
		}
		return &changed
	},
}
