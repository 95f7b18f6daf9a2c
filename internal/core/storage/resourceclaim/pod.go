package resourceclaim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/storage/internal/podclaims"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/unknown"
)

// statusManager owns a pod's resourceClaimStatuses, as upstream.
const statusManager = "ResourceClaimController"

const failedCreation = "FailedResourceClaimCreation"

func (c *controller) syncPod(ctx context.Context, pod *corev1.Pod) error {
	statuses, changed := slices.Clone(pod.Status.ResourceClaimStatuses), false
	for _, wanted := range pod.Spec.ResourceClaims {
		i := slices.IndexFunc(statuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == wanted.Name })
		if wanted.ResourceClaimTemplateName == nil || i >= 0 && c.stands(pod, statuses[i]) {
			continue
		}
		name, err := c.claimFor(ctx, pod, wanted)
		if err != nil {
			c.env.Eventf(pod, corev1.EventTypeWarning, failedCreation, "PodResourceClaim %s: %v", wanted.Name, err)
			return err
		}
		if status := (corev1.PodResourceClaimStatus{Name: wanted.Name, ResourceClaimName: &name}); name != "" && i >= 0 {
			statuses[i], changed = status, true
		} else if name != "" {
			statuses, changed = append(statuses, status), true
		}
	}
	if changed {
		if _, err := c.podAPI.Sub("status").As(statusManager).Merge(ctx, pod, func(pod *corev1.Pod) { pod.Status.ResourceClaimStatuses = statuses }); err != nil {
			return fmt.Errorf("record the pod's claims: %w", err)
		}
	}
	return c.reserve(ctx, pod)
}

// stands reports whether the status names a claim that exists, or says that none is needed.
func (c *controller) stands(pod *corev1.Pod, status corev1.PodResourceClaimStatus) bool {
	if status.ResourceClaimName == nil {
		return true
	}
	_, ok := c.claims.Get(pod.Namespace, *status.ResourceClaimName)
	return ok
}

// claimFor finds the claim that an earlier sync made, or makes it. The name is empty while the template is missing.
func (c *controller) claimFor(ctx context.Context, pod *corev1.Pod, wanted corev1.PodResourceClaim) (string, error) {
	for _, claim := range c.claims.ControlledBy(pod) {
		if claim.Annotations[resourcev1.PodResourceClaimAnnotation] == wanted.Name && claim.DeletionTimestamp == nil {
			return claim.Name, nil
		}
	}
	template, ok := c.templates.Get(pod.Namespace, *wanted.ResourceClaimTemplateName)
	if !ok {
		c.env.Eventf(pod, corev1.EventTypeWarning, failedCreation, "PodResourceClaim %s: resource claim template %q not found", wanted.Name, *wanted.ResourceClaimTemplateName)
		return "", nil
	}
	claim := &resourcev1.ResourceClaim{Spec: template.Spec.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, GenerateName: namePrefix(pod.Name, wanted.Name), Labels: template.Spec.Labels, Annotations: maps.Clone(template.Spec.Annotations),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
	}}
	unknown.Inherit(claim, &template.Spec)
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, resourcev1.PodResourceClaimAnnotation, wanted.Name)
	claim, err := c.claimAPI.Create(ctx, claim)
	if err != nil {
		return "", fmt.Errorf("create a claim from template %s: %w", template.Name, err)
	}
	loop.Log(ctx).Info("created claim", "claim", claim.Name)
	return claim.Name, nil
}

// namePrefix shortens the longer of the two names until both show in a generated name.
func namePrefix(pod, claim string) string {
	const room = 55
	claim = claim[:min(len(claim), max(room-len(pod), room/2))]
	pod = pod[:min(len(pod), room-len(claim))]
	if pod[len(pod)-1] == '.' {
		pod = pod[:len(pod)-1]
	}
	return pod + "-" + claim + "-"
}

// reserve does what the scheduler would have, for a pod that came with a Node's name. Its kubelet waits for that.
func (c *controller) reserve(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return nil
	}
	var failures []error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(podclaims.ResourceClaims(pod)))) {
		claim, ok := c.claims.Get(pod.Namespace, name)
		if !ok || !podclaims.Uses(pod, claim) || claim.Status.Allocation == nil || claim.DeletionTimestamp != nil ||
			reservedFor(claim, pod) || len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize {
			continue
		}
		claim = claim.DeepCopy()
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID})
		if _, err := c.claimAPI.UpdateStatus(ctx, claim); err != nil {
			failures = append(failures, fmt.Errorf("reserve claim %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

func reservedFor(claim *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID == pod.UID })
}
