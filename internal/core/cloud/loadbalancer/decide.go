package loadbalancer

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

const (
	finalizer = "service.kubernetes.io/load-balancer-cleanup"
	// scaleDownTaint is the cluster autoscaler's mark on a Node that it is about to remove.
	scaleDownTaint = "ToBeDeletedByClusterAutoscaler"
)

// wanted reports whether the Service asks the cloud for a balancer. One with a class asks another controller.
func wanted(s *corev1.Service) bool {
	return s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.Spec.LoadBalancerClass == nil && s.DeletionTimestamp == nil
}

// Leaving reports whether the object is a Service whose finalizer waits for its balancer to be deleted.
func Leaving(obj metav1.Object) bool {
	s, ok := obj.(*corev1.Service)
	return ok && reconcile.HasFinalizer(s, finalizer) && (s.DeletionTimestamp != nil || s.Spec.Type != corev1.ServiceTypeLoadBalancer)
}

// settledBy reports whether the Service is as the cloud last left it.
func settledBy(last *balancer, s *corev1.Service) bool {
	if last == nil || !last.ensured {
		return false
	}
	sameRequest := maps.Equal(last.service.Annotations, s.Annotations) && equality.Semantic.DeepEqual(last.service.Spec, s.Spec)
	sameStatus := last.elsewhere || equality.Semantic.DeepEqual(last.service.Status.LoadBalancer, s.Status.LoadBalancer)
	return sameRequest && sameStatus
}

// isHost reports whether balancers send to the Node. Readiness is left to their health checks.
func isHost(node *corev1.Node) bool {
	return node != nil && node.DeletionTimestamp == nil && !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) &&
		!slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == scaleDownTaint })
}

// hostChanged reports whether balancers must hear of a change to a Node. Either state may be nil.
func hostChanged(old, node *corev1.Node) bool {
	if !isHost(old) || !isHost(node) {
		return isHost(old) != isHost(node)
	}
	return old.Spec.ProviderID != node.Spec.ProviderID || !slices.Equal(old.Status.Addresses, node.Status.Addresses)
}

// asStored returns the status as the API server would store it, so that an equal one costs no write.
func asStored(status *corev1.LoadBalancerStatus) corev1.LoadBalancerStatus {
	stored := *status.DeepCopy()
	for i, ingress := range stored.Ingress {
		if ingress.IP != "" && ingress.IPMode == nil {
			stored.Ingress[i].IPMode = new(corev1.LoadBalancerIPModeVIP)
		}
	}
	return stored
}
