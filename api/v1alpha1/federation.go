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
	// AdoptAnnotation, set to "true", lets copies take over members' own objects of the same name. An object in a
	// Namespace needs the annotation on that too.
	AdoptAnnotation = "flyball.io/adopt"
	// AdoptContents, as that annotation's value on a Namespace, consents for its contents and leaves the namespace the member's own.
	AdoptContents = "contents"
)

// What federation puts on the hub's objects.
const (
	// FederationFinalizer holds an object until its copies are gone.
	FederationFinalizer = "federation.kubernetes.io/delete-from-underlying-clusters"
	// ServiceIngressesAnnotation lists a Service's load balancer addresses in the members where it is healthy.
	ServiceIngressesAnnotation = "federation.kubernetes.io/service-ingresses"
	// AllAnnotation says whether a Namespace's FederateAll has taken effect: AllAccepted or AllRefused.
	AllAnnotation = "flyball.io/federate-all"
	// AllAccepted means that no workload had pods on the hub.
	AllAccepted = "accepted"
	// AllRefused means that some do. Until they have gone, the label counts as "true".
	AllRefused = "refused"
)

// OptsIn reports whether an object of a shared hub asks to be federated. A label that it may only have
// inherited from its controller does not count.
func OptsIn(obj metav1.Object) bool {
	return obj.GetLabels()[FederateLabel] == "true" && metav1.GetControllerOfNoCopy(obj) == nil
}

// OptsOut reports whether an object asks to stay on the hub.
func OptsOut(obj metav1.Object) bool { return obj.GetLabels()[FederateLabel] == "false" }

// Enabled reports whether the objects in a Namespace of a shared hub may be federated. ns may be nil.
func Enabled(ns metav1.Object) bool {
	return TakesAll(ns) || (ns != nil && ns.GetLabels()[FederateLabel] == "true")
}

// TakesAll reports whether a Namespace asks for all of its contents to be federated. ns may be nil.
func TakesAll(ns metav1.Object) bool {
	return ns != nil && ns.GetLabels()[FederateLabel] == FederateAll
}

// Implied reports whether the Namespace opts the object in, or is about to. ns may be nil.
func Implied(ns, obj metav1.Object) bool {
	return TakesAll(ns) && ns.GetAnnotations()[AllAnnotation] != AllRefused && FollowsNamespace(obj)
}

// FollowsNamespace reports whether it is up to an object's Namespace to opt it in: the object has no label of its own,
// and is no controller's work. A Job that someone has made from a CronJob is theirs, though it names that as its controller.
func FollowsNamespace(obj metav1.Object) bool {
	if _, labelled := obj.GetLabels()[FederateLabel]; labelled {
		return false
	}
	return metav1.GetControllerOfNoCopy(obj) == nil || obj.GetAnnotations()["cronjob.kubernetes.io/instantiate"] == "manual"
}

// Federated reports whether the object is for the members to run, so that the hub's own controllers must not.
func Federated(obj metav1.Object) bool {
	return OptsIn(obj) || slices.Contains(obj.GetFinalizers(), FederationFinalizer)
}
