package propagation

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// These have the form of a member's refusal, and are reported and retried as one.
var (
	errOutOfBounds = apierrors.NewBadRequest("is not among the members of the object's Namespace")
	errNoBound     = apierrors.NewBadRequest("is not written to while the rules of the object's Namespace cannot be read")
)

func (c *controller) findPolicy() placement.Policies {
	return func(namespace, name string) *v1alpha1.PlacementPolicy {
		policy, _ := c.policies.Get(namespace, name)
		return policy
	}
}

// namespace returns a cached Namespace, or nil.
func (c *controller) namespace(name string) metav1.Object {
	ns, _ := c.namespaces.Get("", name)
	return ns
}

// homeOf returns the name of the Namespace that an object of the kind belongs to, or "".
func (c *controller) homeOf(k *hubKind, obj metav1.Object) string {
	if c.Dedicated || k.name == kinds.Namespaces {
		return obj.GetNamespace()
	}
	return kinds.Home(obj, c.namespace)
}

// home returns the Namespace that the object belongs to, or nil.
func (s *hubSync) home() metav1.Object { return s.namespace(s.homeOf(s.kind, s.obj)) }

func (s *hubSync) rules(inItself bool) (placement.Rules, error) {
	if !inItself {
		return placement.Rules{Nowhere: true}, nil
	}
	rules, err := s.findPolicy().Resolve(s.kind.resource.Kind, s.obj, s.home())
	// An object that tolerates a taint needs its namespace there.
	rules.IgnoreTaints = s.kind.name == kinds.Namespaces
	return rules, err
}

// adopts reports whether the copies may take over members' own objects.
func (s *hubSync) adopts() bool {
	return s.Adopt || (s.asksToAdopt() && s.mayAdopt())
}

func (s *hubSync) asksToAdopt() bool {
	return s.obj.GetAnnotations()[v1alpha1.AdoptAnnotation] == "true"
}

// mayAdopt reports whether the object's Namespace consents. Whoever can write in a namespace cannot annotate it.
func (s *hubSync) mayAdopt() bool {
	if s.key.Namespace == "" {
		return true
	}
	return consentsToAdoption(s.home())
}

func consentsToAdoption(ns metav1.Object) bool {
	if ns == nil {
		return false
	}
	consent := ns.GetAnnotations()[v1alpha1.AdoptAnnotation]
	return consent == "true" || consent == v1alpha1.AdoptContents
}

// adoptionRemedy says what it takes to adopt a member's own object.
func (s *hubSync) adoptionRemedy() string {
	remedy := "the annotation " + v1alpha1.AdoptAnnotation + "=true takes it over"
	if !s.mayAdopt() {
		remedy += ", once the Namespace has " + v1alpha1.AdoptAnnotation + "=" + v1alpha1.AdoptContents
	}
	return remedy
}

// bound returns the rules of the object's Namespace.
func (s memberSync) bound() (placement.Rules, error) {
	ns := s.namespace(s.key.Namespace)
	if ns == nil && s.key.Namespace != "" {
		return placement.Rules{}, errNoBound
	}
	return s.findPolicy().Bound(s.kind.resource.Kind, ns)
}

// checkBound refuses a new copy in a member that the Namespace does not allow. A plan may name one, since it builds on
// the record, which anyone who can edit the object can forge.
func (s memberSync) checkBound(hasCopy bool) error {
	bound, err := s.bound()
	if err != nil {
		return errNoBound
	}
	if !hasCopy && !bound.Members(s.snapshot.Load().clusters).Has(s.member.Name) {
		return errOutOfBounds
	}
	return nil
}

// checkTarget refuses to aim an autoscaler at a workload of the member's own, unless that may be adopted.
func (s memberSync) checkTarget(ctx context.Context, have, want *kinds.Object) error {
	if s.kind.name != kinds.Autoscalers || s.Adopt || consentsToAdoption(s.namespace(s.key.Namespace)) {
		return nil
	}
	if have != nil && kinds.SameInSpec(have, want, "scaleTargetRef") {
		return nil
	}
	targetKind, _ := s.snapshot.Load().targetOf(want)
	if targetKind == nil {
		return nil
	}
	name := kinds.Text(want, "spec", "scaleTargetRef", "name")
	target, err := client.For(s.member.conn.Client, kind.Metadata(targetKind.resource)).Get(ctx, s.key.Namespace, name)
	if err != nil {
		return client.IgnoreGone(err)
	}
	if target.GetLabels()[kinds.HubLabel] == s.hubID {
		return nil
	}
	return apierrors.NewBadRequest(fmt.Sprintf("the %s %s is the member's own, and is scaled only if the Namespace has the annotation %s=%s",
		targetKind.resource.Kind, name, v1alpha1.AdoptAnnotation, v1alpha1.AdoptContents))
}
