package propagation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// orphanPolicyName names the admission policy, and its binding, that keep a garbage collector from taking the
// finalizer `orphan` before federation has seen it. That finalizer is the only sign that the copies are to stay.
const orphanPolicyName = "flyball-federation-orphan"

var orphanPolicyKinds = []kind.Whole[*kinds.Object]{
	orphanPolicyKind("validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
	orphanPolicyKind("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
}

func orphanPolicyKind(resource, name string) kind.Whole[*kinds.Object] {
	r := kind.Resource{GroupVersionResource: admissionv1.SchemeGroupVersion.WithResource(resource), Kind: name}
	return kind.Unstructured(r).Only(kind.Scope{Fields: "metadata.name=" + orphanPolicyName})
}

func orphanPolicyRights() (rights []rbac.Right) {
	for _, k := range orphanPolicyKinds {
		rights = append(rights, rbac.ToWatch(k), rbac.May(k, rbac.Create, rbac.Patch).Named(orphanPolicyName))
	}
	return rights
}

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

// syncOrphanPolicy keeps the policy installed, once there is a member.
func (c *controller) syncOrphanPolicy(ctx context.Context) error {
	snap := c.snapshot.Load()
	if len(snap.members) == 0 || len(snap.kinds) == 0 {
		return nil
	}
	wake := func() { c.env.Wake(orphanPolicyKey) }
	for _, k := range orphanPolicyKinds[len(c.orphanPolicyWatches):] {
		c.orphanPolicyWatches = append(c.orphanPolicyWatches, loop.Start(c.env.Cluster, k, func(loop.Change[*kinds.Object]) { wake() }, wake))
	}
	for i, typed := range orphanPolicyObjects(snap) {
		typed.GetObjectKind().SetGroupVersionKind(orphanPolicyKinds[i].Source().GroupVersionKind())
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			return err
		}
		delete(fields, "status")
		watch := c.orphanPolicyWatches[i]
		have, exists := watch.Get("", orphanPolicyName)
		upToDate := exists && kinds.Contains(have.Object, fields)
		if upToDate || watch.Err() != nil {
			continue
		}
		config, err := json.Marshal(fields)
		if err == nil {
			_, err = client.For(c.env.Client, orphanPolicyKinds[i]).Apply(ctx, &kinds.Object{Object: fields}, fieldManager, config)
		}
		c.env.Degrade(orphanPolicyName, err)
		if err != nil {
			return fmt.Errorf("install the admission policy: %w", err)
		}
	}
	return nil
}
