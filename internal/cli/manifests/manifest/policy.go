package manifest

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

const collector = "garbage-collector-controller"

// OnlyCollects reports whether the garbage collector is all that the slice runs.
func OnlyCollects(slice loop.Slice) bool {
	return len(slice.Controllers) == 1 && slice.Controllers[0].Name == collector
}

// sameBut is a CEL expression: the maps a and b are equal, but for the listed keys.
func sameBut(a, b, keys string) string {
	return fmt.Sprintf("%[1]s.all(k, k in %[3]s || (k in %[2]s && %[1]s[k] == %[2]s[k])) && %[2]s.all(k, k in %[3]s || k in %[1]s)", a, b, keys)
}

// isOwnLease is a CEL expression: the request is for one of flyball's Leases, or for that of the collector's incumbent.
// The names are validated, so they need no escaping.
func isOwnLease(s loop.Slice) string {
	own := fmt.Sprintf("(request.namespace == '%s' && request.name.startsWith('flyball-'))", claim.DefaultNamespace)
	if in, ok := s.Incumbents[collector]; ok {
		own += fmt.Sprintf(" || (request.namespace == '%s' && request.name == '%s')", in.Namespace, in.Name)
	}
	return "request.resource.group == 'coordination.k8s.io' && request.resource.resource == 'leases' && (" + own + ")"
}

// Confine returns an admission policy and its binding, which let the slice's account change nothing
// in an object but its owner references and finalizers. RBAC cannot say that.
func Confine(s loop.Slice) []kind.Object {
	slice := s.Name
	name := rbac.Account(slice) + "-patches"
	typed := func(k string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: k}
	}
	everything := []string{"*"}
	user := serviceaccount.MakeUsername(rbac.Namespace, rbac.Account(slice))
	const refusal = "the garbage collector may change only owner references and finalizers"
	policy := &admissionv1.ValidatingAdmissionPolicy{
		TypeMeta: typed("ValidatingAdmissionPolicy"), ObjectMeta: meta(slice, "", name),
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				RuleWithOperations: admissionv1.RuleWithOperations{
					// Admission sees a patch as an update.
					Operations: []admissionv1.OperationType{admissionv1.Update},
					Rule:       admissionv1.Rule{APIGroups: everything, APIVersions: everything, Resources: everything},
				},
			}}},
			MatchConditions: []admissionv1.MatchCondition{
				{Name: "by-the-collector", Expression: fmt.Sprintf("request.userInfo.username == '%s'", user)},
				{Name: "not-an-event", Expression: "!(request.resource.group == '' && request.resource.resource == 'events')"},
				{Name: "not-its-leases", Expression: "!(" + isOwnLease(s) + ")"},
			},
			Validations: []admissionv1.Validation{
				{Expression: sameBut("object", "oldObject", "['metadata']"), Message: refusal, Reason: new(metav1.StatusReasonForbidden)},
				// The API server itself keeps managedFields and generation.
				{
					Expression: sameBut("dyn(object.metadata)", "dyn(oldObject.metadata)", "['ownerReferences', 'finalizers', 'managedFields', 'generation']"),
					Message:    refusal, Reason: new(metav1.StatusReasonForbidden),
				},
			},
		},
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta: typed("ValidatingAdmissionPolicyBinding"), ObjectMeta: meta(slice, "", name),
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	}
	return []kind.Object{policy, binding}
}
