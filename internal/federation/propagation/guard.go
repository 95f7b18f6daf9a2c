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

// guardName names the admission policy, and its binding, that keep a garbage collector from taking the
// finalizer `orphan` before federation has seen it. It is the only sign that the copies are to stay.
const guardName = "flyball-federation-orphan"

var guardKinds = []kind.Whole[*kinds.Object]{
	guardKind("validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
	guardKind("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
}

func guardKind(resource, name string) kind.Whole[*kinds.Object] {
	r := kind.Resource{GroupVersionResource: admissionv1.SchemeGroupVersion.WithResource(resource), Kind: name}
	return kind.Unstructured(r).Only(kind.Scope{Fields: "metadata.name=" + guardName})
}

func guardRights() (rights []rbac.Right) {
	for _, k := range guardKinds {
		rights = append(rights, rbac.ToWatch(k), rbac.May(k, rbac.Create, rbac.Patch).Named(guardName))
	}
	return rights
}

func guardObjects(w *world) []kind.Object {
	var rules []admissionv1.NamedRuleWithOperations
	for _, name := range slices.Sorted(maps.Keys(w.kinds)) {
		r := w.kinds[name].resource
		rules = append(rules, admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{r.Group}, APIVersions: []string{"*"}, Resources: []string{r.Resource}},
		}})
	}
	meta := metav1.ObjectMeta{Name: guardName}
	return []kind.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy:    new(admissionv1.Ignore),
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: rules},
			MatchConditions: []admissionv1.MatchCondition{{
				Name:       "orphaning",
				Expression: "has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.finalizers) && 'orphan' in oldObject.metadata.finalizers",
			}},
			Validations: []admissionv1.Validation{{
				Expression: fmt.Sprintf("!has(object.metadata.finalizers) || 'orphan' in object.metadata.finalizers || !(%q in object.metadata.finalizers)", v1alpha1.FederationFinalizer),
				Message:    "the finalizer orphan stays until federation has seen it and left the copies in place",
			}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: guardName, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}

// guard keeps the policy installed, once there is a member.
func (c *controller) guard(ctx context.Context) error {
	w := c.world.Load()
	if len(w.members) == 0 || len(w.kinds) == 0 {
		return nil
	}
	wake := func() { c.env.Wake(guardKey) }
	for _, k := range guardKinds[len(c.guards):] {
		c.guards = append(c.guards, loop.Start(c.env.Cluster, k, func(loop.Change[*kinds.Object]) { wake() }, wake))
	}
	for i, typed := range guardObjects(w) {
		typed.GetObjectKind().SetGroupVersionKind(guardKinds[i].Source().GroupVersionKind())
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			return err
		}
		delete(fields, "status")
		if have, ok := c.guards[i].Get("", guardName); c.guards[i].Err() != nil || ok && kinds.Contains(have.Object, fields) {
			continue
		}
		config, err := json.Marshal(fields)
		if err == nil {
			_, err = client.For(c.env.Client, guardKinds[i]).Apply(ctx, &kinds.Object{Object: fields}, fieldManager, config)
		}
		if c.env.Degrade(guardName, err); err != nil {
			return fmt.Errorf("install the admission policy: %w", err)
		}
	}
	return nil
}
