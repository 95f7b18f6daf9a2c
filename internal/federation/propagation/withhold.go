package propagation

import (
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// withheld reports whether an object that would be federated belongs to the hub's users or tools, and says so on it.
func (s *hubSync) withheld() bool {
	w := s.kind.Withheld(s.obj, s.HubOnly)
	if w.Why == "" && s.grantsUnasked() {
		w.Why = fmt.Sprintf("a role or a binding is copied only with the label %s=true, or with %[1]s=%s on its Namespace", v1alpha1.FederateLabel, v1alpha1.FederateAll)
	}
	if w.Why != "" && (!w.Expected || v1alpha1.OptsIn(s.obj)) {
		s.warn(reasonRefused, "%s", w.Why)
	}
	return w.Why != ""
}

// grantsUnasked reports whether the object is a Role or RoleBinding that nobody has asked to federate. A dedicated hub
// takes every object, but these may have been written for the hub alone, as for a pipeline's account.
func (s *hubSync) grantsUnasked() bool {
	grants := s.kind.name == kinds.Roles || s.kind.name == kinds.RoleBindings
	if !grants || hasFinalizer(s.obj) || v1alpha1.OptsIn(s.obj) {
		return false
	}
	return !v1alpha1.TakesAll(s.home())
}

// explainLabel says why the label has no effect on an object that is not to be federated.
func (s *hubSync) explainLabel() {
	if s.obj.GetLabels()[v1alpha1.FederateLabel] != "true" || s.kind.dependencyOnly {
		return
	}
	switch owner := metav1.GetControllerOf(s.obj); {
	case owner != nil:
		// Kubernetes' workloads pass on the labels of their templates, and nobody means those to opt in.
		if group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group; group != "apps" && group != "batch" {
			s.warn(reasonRefused, "it is controlled by the %s %s, and the label does not count on such an object", owner.Kind, owner.Name)
		}
	case s.HubOnly(s.key.Namespace):
		s.warn(reasonRefused, "nothing in the namespace %s is ever federated", s.key.Namespace)
	case s.hubOnly() && s.kind.name != kinds.Namespaces: // On the Namespace default, the label enables the contents.
		s.warn(reasonRefused, "every cluster has its own, so it is never copied")
	}
}

// kindRefusal says why an object of its kind cannot be federated as it is, on any hub, or is "".
func (s *hubSync) kindRefusal() string {
	if s.kind.name == kinds.Claims && !hasFinalizer(s.obj) && kinds.HasHubVolume(s.obj) {
		return "it has a volume on the hub, whose data the members would not get; create a new claim"
	}
	return ""
}

// grantRemedy returns what to put before a member's refusal of a role or a binding, or "".
func grantRemedy(refusal *apierrors.StatusError) string {
	if details := refusal.Status().Details; apierrors.IsForbidden(refusal) && details != nil && details.Group == rbacv1.GroupName {
		return "the account there must hold the rights that it grants, or have the verbs escalate and bind: "
	}
	return ""
}
