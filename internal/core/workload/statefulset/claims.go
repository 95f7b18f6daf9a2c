package statefulset

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/unknown"
)

func claimName(template, pod string) string { return template + "-" + pod }

// byClaimStem files a set under the names that its claims have before their ordinals.
var byClaimStem = &cache.Index[*appsv1.StatefulSet]{Values: func(set *appsv1.StatefulSet) (stems []string) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		stems = append(stems, set.Namespace+"/"+claimName(template.Name, set.Name))
	}
	return stems
}}

// claimOwner returns the owner with which the retention policy has a pod's claims deleted, if any.
// leaving is the pod, if it is being scaled away.
func claimOwner(set *appsv1.StatefulSet, leaving *corev1.Pod) []metav1.OwnerReference {
	const del = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	policy := ptr.Deref(set.Spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	switch {
	case policy.WhenScaled == del && leaving != nil:
		return []metav1.OwnerReference{*metav1.NewControllerRef(leaving, kind.Pod.Source().GroupVersionKind())}
	case policy.WhenDeleted == del:
		return []metav1.OwnerReference{*metav1.NewControllerRef(set, kind.StatefulSet.Source().GroupVersionKind())}
	}
	return nil
}

func refersTo(ref metav1.OwnerReference, k kind.Any, name string) bool {
	return ref.Name == name && ref.Kind == k.Source().Kind && ref.APIVersion == k.Source().GroupVersion().String()
}

// claimOwners returns the owners that a pod's claim should have. conflict is set where the claim has
// another controller and so is not given the owner that the policy asks for.
func claimOwners(claim *corev1.PersistentVolumeClaim, set *appsv1.StatefulSet, pod *corev1.Pod, leaving bool) (owners []metav1.OwnerReference, conflict bool) {
	wanted := claimOwner(set, nil)
	if leaving {
		wanted = claimOwner(set, pod)
	}
	var ours []metav1.OwnerReference
	for _, ref := range claim.OwnerReferences {
		switch {
		case ref.UID == set.UID || ref.UID == pod.UID:
			ours = append(ours, ref)
		case refersTo(ref, kind.StatefulSet, set.Name) || refersTo(ref, kind.Pod, pod.Name):
			// The garbage collector has yet to deal with an earlier owner of that name.
			return claim.OwnerReferences, false
		default:
			owners = append(owners, ref)
		}
	}
	if slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }) {
		return owners, wanted != nil
	}
	if equality.Semantic.DeepEqual(ours, wanted) {
		return claim.OwnerReferences, false
	}
	return append(owners, wanted...), false
}

// beingDeleted reports whether the claim is on its way out, so that a new pod of that name must wait for a new one.
func beingDeleted(claim *corev1.PersistentVolumeClaim, pod string) bool {
	return claim.DeletionTimestamp != nil ||
		slices.ContainsFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return refersTo(ref, kind.Pod, pod) })
}

func newClaim(set *appsv1.StatefulSet, template *corev1.PersistentVolumeClaim, pod string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: claimName(template.Name, pod),
			Labels: labels.Merge(template.Labels, set.Spec.Selector.MatchLabels), Annotations: maps.Clone(template.Annotations),
			Finalizers: slices.Clone(template.Finalizers), OwnerReferences: claimOwner(set, nil),
		},
		Spec: *template.Spec.DeepCopy(),
	}
	unknown.Inherit(claim, template)
	return claim
}

// awaitedClaim returns a claim of the pod's that is on its way out, or nil.
func (c *controller) awaitedClaim(set *appsv1.StatefulSet, pod string) *corev1.PersistentVolumeClaim {
	for _, template := range set.Spec.VolumeClaimTemplates {
		if claim, ok := c.claims.Get(set.Namespace, claimName(template.Name, pod)); ok && beingDeleted(claim, pod) {
			return claim
		}
	}
	return nil
}

// createClaims makes those of the pod's claims that are missing.
func (c *controller) createClaims(ctx context.Context, set *appsv1.StatefulSet, pod string) error {
	for _, template := range set.Spec.VolumeClaimTemplates {
		name := claimName(template.Name, pod)
		if _, ok := c.claims.Get(set.Namespace, name); ok {
			continue
		}
		_, err := c.claimAPI.Create(ctx, newClaim(set, &template, pod))
		if err := c.record(ctx, set, create, "the claim "+name+" of pod "+pod, err); err != nil {
			return err
		}
	}
	return nil
}

// repairClaims gives a pod's claims the owners that the retention policy asks for, and creates the missing claims of a
// pending pod.
func (c *controller) repairClaims(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod, leaving bool, recheck func() error) error {
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim, ok := c.claims.Get(set.Namespace, claimName(template.Name, pod.Name))
		if !ok || claim.DeletionTimestamp != nil {
			continue
		}
		owners, conflict := claimOwners(claim, set, pod, leaving)
		if conflict && set.Status.ObservedGeneration != set.Generation {
			c.env.Eventf(set, corev1.EventTypeWarning, "ConflictingController",
				"PersistentVolumeClaim %s has another controller, so the retention policy does not apply to it", claim.Name)
		}
		if equality.Semantic.DeepEqual(owners, claim.OwnerReferences) {
			continue
		}
		// The garbage collector may be orphaning the claims of a set that the cache still shows alive.
		if err := recheck(); err != nil {
			return err
		}
		changed := *claim
		changed.OwnerReferences = owners
		if _, err := c.claimAPI.Update(ctx, &changed); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("set the owners of claim %s: %w", claim.Name, err)
		}
		c.env.Eventf(set, corev1.EventTypeNormal, "SuccessfulUpdate", "Updated the owners of claim %s, as the retention policy asks", claim.Name)
		loop.Log(ctx).Info("applied the retention policy", "claim", claim.Name)
	}
	if leaving || pod.Status.Phase != corev1.PodPending || pod.DeletionTimestamp != nil {
		return nil
	}
	return c.createClaims(ctx, set, pod.Name)
}
