package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What users put on the hub's objects.
const (
	// FederateLabel, set to "true", opts in an object of a shared hub. On a Namespace it also lets the objects in it opt in.
	FederateLabel = "flyball.io/federate"
	// FederateAll, as that label's value on a Namespace, opts in everything in it.
	FederateAll = "all"
	// PolicyAnnotation names the object's PlacementPolicy.
	PolicyAnnotation = "flyball.io/placement-policy"
	// AdoptAnnotation, set to "true", lets copies take over members' own objects of the same name.
	AdoptAnnotation = "flyball.io/adopt"
)

// What federation puts on the hub's objects.
const (
	// FederationFinalizer holds an object until its copies are gone.
	FederationFinalizer = "federation.kubernetes.io/delete-from-underlying-clusters"
	// ServiceIngressesAnnotation lists a Service's load balancer addresses in the members where it is healthy.
	ServiceIngressesAnnotation = "federation.kubernetes.io/service-ingresses"
)

// OptsIn reports whether an object of a shared hub asks to be federated. A label that it may only have
// inherited from its controller does not count.
func OptsIn(obj metav1.Object) bool {
	return obj.GetLabels()[FederateLabel] == "true" && metav1.GetControllerOfNoCopy(obj) == nil
}

// Federated reports whether the object is for the members to run, so that the hub's own controllers must not.
func Federated(obj metav1.Object) bool {
	return OptsIn(obj) || slices.Contains(obj.GetFinalizers(), FederationFinalizer)
}
