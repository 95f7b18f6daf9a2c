package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

const namespaceKind = "Namespace"

// Policies finds a PlacementPolicy, or returns nil.
type Policies func(namespace, name string) *v1alpha1.PlacementPolicy

// PolicyNamespace returns the namespace that holds the policies for objects of this one. "" stands for cluster-scoped objects.
func PolicyNamespace(namespace string) string { return cmp.Or(namespace, rbac.Namespace) }

// MisplacedPolicy returns the label or annotation by which the object tries in vain to name a policy, or "".
func MisplacedPolicy(obj metav1.Object) string {
	resembles := func(key string) bool {
		return strings.HasPrefix(key, "flyball.io/place") || strings.HasPrefix(key, "flyball.io/polic")
	}
	var found []string
	for key := range obj.GetLabels() {
		if resembles(key) {
			found = append(found, "label "+key)
		}
	}
	for key := range obj.GetAnnotations() {
		if resembles(key) && key != v1alpha1.PolicyAnnotation && key != RecordAnnotation {
			found = append(found, "annotation "+key)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return slices.Min(found)
}

// named returns the policy that the object names, or nil if it names none.
func (find Policies) named(obj metav1.Object) (*v1alpha1.PlacementPolicy, error) {
	name, named := obj.GetAnnotations()[v1alpha1.PolicyAnnotation]
	if !named {
		// To have no policy means to go everywhere.
		if misplaced := MisplacedPolicy(obj); misplaced != "" {
			return nil, fmt.Errorf("%s: a policy is named only by the annotation %s", misplaced, v1alpha1.PolicyAnnotation)
		}
		return nil, nil
	}
	namespace := PolicyNamespace(obj.GetNamespace())
	if policy := find(namespace, name); policy != nil {
		return policy, nil
	}
	// A tenant could forge the picks of a namespaced object.
	if kept := ReadPicks(obj.GetAnnotations()).Policy; kept != nil && kept.Name == name && obj.GetNamespace() == "" {
		return &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kept.Spec}, nil
	}
	return nil, fmt.Errorf("annotation %s: there is no PlacementPolicy %q in the namespace %s", v1alpha1.PolicyAnnotation, name, namespace)
}

// Keep returns what the picks of a cluster-scoped object are to have of its policy, or nil. deleted means that only they have it.
func (find Policies) Keep(holder metav1.Object) (_ *KeptPolicy, deleted bool) {
	policy, err := find.named(holder)
	if err != nil || policy == nil || policy.Spec.Pick == 0 {
		return nil, false
	}
	return &KeptPolicy{Name: policy.Name, Spec: policy.Spec}, find(PolicyNamespace(""), policy.Name) == nil
}

// own reads the rules that the object itself gives, for objects of the kind.
func (find Policies) own(kind string, obj metav1.Object) (Rules, *v1alpha1.PlacementPolicy, error) {
	policy, err := find.named(obj)
	if err != nil {
		return Rules{}, nil, err
	}
	annotations := obj.GetAnnotations()
	rules, err := Parse(kind, annotations, policy)
	rules.history = ReadPicks(annotations)
	return rules, policy, err
}

// Bound returns what a Namespace allows its contents of a kind. ns may be nil, and then allows everything.
func (find Policies) Bound(kind string, ns metav1.Object) (Rules, error) {
	if ns == nil {
		return Rules{IgnoreTaints: true}, nil
	}
	rules, policy, err := find.own(kind, ns)
	if err != nil {
		return Rules{}, fmt.Errorf("the Namespace %s: %w", ns.GetName(), err)
	}
	rules.IgnoreTaints = policy == nil
	return rules, nil
}

// Resolve returns the rules for an object of the kind. ns is the Namespace that it belongs to, or nil.
func (find Policies) Resolve(kind string, obj, ns metav1.Object) (Rules, error) {
	bound, err := find.Bound(kind, ns)
	if err != nil {
		return Rules{}, err
	}
	r, policy, err := find.own(kind, obj)
	switch {
	case err != nil:
		return Rules{}, err
	case r.Account != "" && kind != namespaceKind:
		return Rules{}, fmt.Errorf("PlacementPolicy %s: spec.serviceAccountName: only a Namespace's policy can set it", policy.Name)
	case ns == nil:
		return r, nil
	}
	if policy == nil {
		r.DeleteData = bound.DeleteData
	}
	_, preferences := obj.GetAnnotations()[preferenceAnnotations[kind]]
	if preferences {
		r.mode = cmp.Or(r.mode, v1alpha1.Divide)
	}
	r.inherit(bound)
	r.EachByName = r.mode == v1alpha1.Each
	r.Each = r.EachByName || (r.mode == "" && v1alpha1.TakesAll(ns))
	return r, nil
}

// inherit fills in what the rules leave open, and keeps them within the bound.
func (r *Rules) inherit(bound Rules) {
	r.bound = &bound
	r.history = bound.history
	r.mode = cmp.Or(r.mode, bound.mode)
	r.Staging = cmp.Or(r.Staging, bound.Staging)
	r.Rebalance = r.Rebalance || bound.Rebalance
	r.Spread = r.Spread || bound.Spread
	r.Dependencies = r.Dependencies || bound.Dependencies
	// The Namespace's come last, so that no object can undo them.
	r.overrides = slices.Concat(r.overrides, bound.overrides)
	if r.shares == nil {
		r.shares = bound.shares
	}
	if r.tolerations == nil {
		r.tolerations = bound.tolerations
	}
}
