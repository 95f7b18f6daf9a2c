package binder

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/flyball-io/flyball/internal/core/storage/internal/podclaims"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

var (
	// waitingByClass holds the claims that have no volume yet.
	waitingByClass = &cache.Index[*corev1.PersistentVolumeClaim]{Values: func(claim *corev1.PersistentVolumeClaim) []string {
		return valueIf(claim.Spec.VolumeName == "", volume.GetPersistentVolumeClaimClass(claim))
	}}
	claimsByVolume = &cache.Index[*corev1.PersistentVolumeClaim]{Values: func(claim *corev1.PersistentVolumeClaim) []string {
		return valueIf(claim.Spec.VolumeName != "", claim.Spec.VolumeName)
	}}
	freeByClass = &cache.Index[*corev1.PersistentVolume]{Values: func(pv *corev1.PersistentVolume) []string {
		return valueIf(pv.Spec.ClaimRef == nil, volume.GetPersistentVolumeClass(pv))
	}}
	volumesByClaim = &cache.Index[*corev1.PersistentVolume]{Values: func(pv *corev1.PersistentVolume) []string {
		if ref := pv.Spec.ClaimRef; ref != nil {
			return []string{claimKey(ref).String()}
		}
		return nil
	}}
)

func valueIf(wanted bool, value string) []string {
	if wanted {
		return []string{value}
	}
	return nil
}

func claimKey(ref *corev1.ObjectReference) loop.Key {
	return loop.Key{Namespace: ref.Namespace, Name: ref.Name}
}

func (c *controller) claimChanged(change loop.Change[*corev1.PersistentVolumeClaim]) {
	key := loop.KeyOf(change.Object())
	change.Wake(key)
	for _, pv := range c.volumes.By(volumesByClaim, key.String()) {
		change.Wake(loop.KeyOf(pv))
	}
	// A free volume that this claim named is no longer kept for it.
	if old := change.Old; old != nil && (change.Deleted() || change.New.DeletionTimestamp != nil) {
		if pv, ok := c.volumes.Get("", old.Spec.VolumeName); ok {
			c.wakeCandidateClaims(pv, change.Wake)
		}
	}
}

func (c *controller) volumeChanged(change loop.Change[*corev1.PersistentVolume]) {
	change.Wake(loop.KeyOf(change.Object()))
	if change.Replay {
		return
	}
	if old := change.Old; old != nil {
		c.picked.Update(old.Name, func(version *string) (keep bool) { return *version != "" && *version != old.ResourceVersion })
	}
	for _, pv := range change.Both() {
		if ref := pv.Spec.ClaimRef; ref != nil {
			change.Wake(claimKey(ref))
		}
	}
	c.wakeCandidateClaims(change.Object(), change.Wake)
}

// wakeCandidateClaims wakes the claims that name the volume, and those that might take it.
func (c *controller) wakeCandidateClaims(pv *corev1.PersistentVolume, wake func(loop.Key)) {
	for _, claim := range c.claims.By(claimsByVolume, pv.Name) {
		wake(loop.KeyOf(claim))
	}
	if pv.Spec.ClaimRef == nil {
		for _, claim := range c.claims.By(waitingByClass, volume.GetPersistentVolumeClass(pv)) {
			if suits(pv, claim) {
				wake(loop.KeyOf(claim))
			}
		}
	}
}

func (c *controller) classChanged(change loop.Change[*storagev1.StorageClass]) {
	class := change.Object()
	waiting := c.claims.By(waitingByClass, class.Name)
	if isDefault(class) {
		waiting = append(waiting, c.claims.By(waitingByClass, "")...)
	}
	for _, claim := range waiting {
		change.Wake(loop.KeyOf(claim))
	}
}

// podChanged keeps current the Event that says what a claim waits for.
func (c *controller) podChanged(change loop.Change[*corev1.Pod]) {
	pod := change.Object()
	if !change.Added() || change.Replay || pod.Spec.NodeName != "" {
		return
	}
	for _, name := range podclaims.VolumeClaims(pod) {
		if claim, ok := c.claims.Get(pod.Namespace, name); ok && claim.Spec.VolumeName == "" {
			change.Wake(loop.KeyOf(claim))
		}
	}
}
