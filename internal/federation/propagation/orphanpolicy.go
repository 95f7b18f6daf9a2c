package propagation

import (
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// orphanPolicyName names the admission policy, and its binding, that keep a garbage collector from taking the
// finalizer `orphan` before federation has seen it. That finalizer is the only sign that the copies are to stay.
const orphanPolicyName = "flyball-federation-orphan"

func orphanPolicyObjects(snap *snapshot) []kind.Object {
	var rules []admissionv1.NamedRuleWithOperations
	for _, name := range slices.Sorted(maps.Keys(snap.kinds)) {
		r := snap.kinds[name].resource
		rules = append(rules, admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{r.Group}, APIVersions: []string{"*"}, Resources: []string{r.Resource}},
		}})
	}
	meta := metav1.ObjectMeta{Name: orphanPolicyName}
	return []kind.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy:    new(admissionv1.Ignore),
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: rules},
			MatchConditions: []admissionv1.MatchCondition{{
				Name:       "orphaning",
				Expression: "has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.finalizers) && 'orphan' in oldObject.metadata.finalizers",
			}},
			Validations: []admissionv1.Validation{{
				Expression: fmt.Sprintf("!has(object.metadata.finalizers) || 'orphan' in object.metadata.finalizers || !object.metadata.finalizers.exists(f, f in [%q, %q])",
					v1alpha1.FederationFinalizer, handbackFinalizer),
				Message: "the finalizer orphan stays until federation has seen it and left the copies in place",
			}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: orphanPolicyName, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}
