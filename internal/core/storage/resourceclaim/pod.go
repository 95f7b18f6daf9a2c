package resourceclaim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/storage/internal/podclaims"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/engine/unknown"
)

// statusManager owns a pod's resourceClaimStatuses, as upstream.
const statusManager = "ResourceClaimController"

const failedCreation = "FailedResourceClaimCreation"

func (c *controller) syncPod(ctx context.Context, pod *corev1.Pod) error {
	statuses := slices.Clone(pod.Status.ResourceClaimStatuses)
	changed := false
	for _, wanted := range pod.Spec.ResourceClaims {
		i := slices.IndexFunc(statuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == wanted.Name })
		fulfilled := i >= 0 && c.isFulfilled(pod, statuses[i])
		if wanted.ResourceClaimTemplateName == nil || fulfilled {
			continue
		}
		name, err := c.claimFor(ctx, pod, wanted)
		if reconcile.Noteworthy(ctx, err) {
			c.env.Eventf(pod, corev1.EventTypeWarning, failedCreation, "spec.resourceClaims entry %q has no claim: %v", wanted.Name, err)
		}
		if err != nil {
			return err
		}
		if name == "" {
			continue
		}
		status := corev1.PodResourceClaimStatus{Name: wanted.Name, ResourceClaimName: &name}
		if i >= 0 {
			statuses[i] = status
		} else {
			statuses = append(statuses, status)
		}
		changed = true
	}
	if changed {
		if _, err := c.podAPI.Sub("status").As(statusManager).Merge(ctx, pod, func(pod *corev1.Pod) { pod.Status.ResourceClaimStatuses = statuses }); err != nil {
			return fmt.Errorf("record the pod's claims: %w", err)
		}
	}
	return c.reserve(ctx, pod)
}

// isFulfilled reports whether the status names a claim that exists, or says that none is needed.
func (c *controller) isFulfilled(pod *corev1.Pod, status corev1.PodResourceClaimStatus) bool {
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
		c.env.Eventf(pod, corev1.EventTypeWarning, failedCreation, "spec.resourceClaims entry %q waits for the ResourceClaimTemplate %q, which does not exist", wanted.Name, *wanted.ResourceClaimTemplateName)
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
	return strings.TrimSuffix(pod, ".") + "-" + claim + "-"
}

// reserve adds the pod to its claims' reservations, which its kubelet waits for. The scheduler does that for all pods
// but those that were created with a Node's name.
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
			failures = append(failures, fmt.Errorf("add the pod to the reservations of claim %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

func reservedFor(claim *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID == pod.UID })
}
