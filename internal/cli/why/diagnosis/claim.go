package diagnosis

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/storage/volume"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const binder = "persistentvolume-binder-controller"

// ClassOf names the StorageClass that a claim waits on. The name is empty if there is none.
func ClassOf(claim Object) Ref {
	class := Ref{Group: storagev1.GroupName, Kind: "StorageClass"}
	if c := as[corev1.PersistentVolumeClaim](claim); c.Status.Phase == corev1.ClaimPending && c.Spec.VolumeName == "" {
		class.Name = volume.GetPersistentVolumeClaimClass(c)
	}
	return class
}

// Claim judges a PersistentVolumeClaim, given the result of reading its StorageClass.
func Claim(obj, class Object, classErr error, last Event) Finding {
	claim := as[corev1.PersistentVolumeClaim](obj)
	f := found(Waiting, "is not bound")
	const supply = "create a PersistentVolume that fits, or make the claim anew with a StorageClass that provisions"
	switch provisioner := claim.Annotations[volume.AnnStorageProvisioner]; {
	case claim.Status.Phase == corev1.ClaimBound:
		return found(Healthy, "is bound to %s", claim.Spec.VolumeName)
	case claim.Status.Phase == corev1.ClaimLost:
		return found(Failed, "has lost its volume %s", claim.Spec.VolumeName).advise("restore that PersistentVolume, or make the claim anew")
	case claim.Spec.VolumeName != "":
		f.Leads = []Lead{{Ref: Ref{Kind: "PersistentVolume", Name: claim.Spec.VolumeName}, Needed: true}}
		f.Controller = binder
	case apierrors.IsNotFound(classErr):
		f.Causes = []Finding{Missing(ClassOf(obj))}
		return f
	case classErr != nil:
		f.Causes = []Finding{Unread(ClassOf(obj).String(), classErr)}
	case class == nil:
		f = found(Waiting, "is not bound: it has no StorageClass, and no volume has been matched to it").advise(supply).withController(binder)
	case provisioner != "":
		f = found(Waiting, "is not bound: %s has not made its volume", provisioner).advise("see that this provisioner runs, and read its log")
	case kinds.Text(class, "provisioner") == volume.NotSupportedProvisioner:
		f = found(Waiting, "is not bound: its StorageClass makes no volumes, and none has been matched to it").advise(supply)
	case kinds.Text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer) && claim.Annotations[volume.AnnSelectedNode] == "":
		f = found(Waiting, "is bound only once a pod that uses it is scheduled").advise("create such a pod, or ask why that is waiting")
		f.Passive = true
	default:
		f.Controller = binder
	}
	f.Message = join("; ", f.Message, last.Message)
	return f
}
