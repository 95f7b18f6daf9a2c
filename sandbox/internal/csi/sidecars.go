package csi

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
)

const attacherFinalizer = "external-attacher/csi-sandbox-flyball-io"

func (d driver) syncClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim.Annotations[volume.AnnStorageProvisioner] != DriverName || claim.DeletionTimestamp != nil:
	case claim.Spec.VolumeName == "":
		return d.provision(ctx, claim)
	case claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0:
		return d.resize(ctx, claim)
	}
	return nil
}

func (d driver) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	class, err := d.client.StorageV1().StorageClasses().Get(ctx, volume.GetPersistentVolumeClaimClass(claim), metav1.GetOptions{})
	if err != nil {
		return err
	}
	name := "pvc-" + string(claim.UID)
	_, err = d.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volume.AnnDynamicallyProvisioned: DriverName}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: DriverName, VolumeHandle: name}},
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			VolumeAttributesClassName:     claim.Spec.VolumeAttributesClassName,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (d driver) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volumes := d.client.CoreV1().PersistentVolumes()
	pv, err := volumes.Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pv.Spec.Capacity, claim.Status.Capacity = claim.Spec.Resources.Requests, claim.Spec.Resources.Requests
	if _, err := volumes.Update(ctx, pv, metav1.UpdateOptions{}); err != nil {
		return err
	}
	_, err = d.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func (d driver) syncVolume(ctx context.Context, pv *corev1.PersistentVolume) error {
	if pv.Annotations[volume.AnnDynamicallyProvisioned] != DriverName || pv.DeletionTimestamp != nil ||
		pv.Status.Phase != corev1.VolumeReleased || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	return d.client.CoreV1().PersistentVolumes().Delete(ctx, pv.Name, *metav1.NewRVDeletionPrecondition(pv.ResourceVersion))
}

// syncAttachment takes one step. Its write brings the attachment back for the next.
func (d driver) syncAttachment(ctx context.Context, va *storagev1.VolumeAttachment) (err error) {
	attachments := d.client.StorageV1().VolumeAttachments()
	switch held, deleting := slices.Contains(va.Finalizers, attacherFinalizer), va.DeletionTimestamp != nil; {
	case va.Spec.Attacher != DriverName:
	case deleting && held:
		va.Finalizers = slices.DeleteFunc(va.Finalizers, func(f string) bool { return f == attacherFinalizer })
		_, err = attachments.Update(ctx, va, metav1.UpdateOptions{})
	case !deleting && !held:
		va.Finalizers = append(va.Finalizers, attacherFinalizer)
		_, err = attachments.Update(ctx, va, metav1.UpdateOptions{})
	case !deleting && !va.Status.Attached:
		va.Status.Attached = true
		_, err = attachments.UpdateStatus(ctx, va, metav1.UpdateOptions{})
	}
	return err
}
