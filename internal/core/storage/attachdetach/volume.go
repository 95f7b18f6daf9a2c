package attachdetach

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/core/storage/internal/intree"
)

// volumeID is the name by which a Node's status knows a volume. Several PersistentVolumes may have the same one.
type volumeID = corev1.UniqueVolumeName

const (
	csiPrefix   = "kubernetes.io/csi/"
	iscsiPrefix = "kubernetes.io/iscsi/"
	fcPrefix    = "kubernetes.io/fc/"
)

func csiID(source *corev1.CSIPersistentVolumeSource) volumeID {
	return volumeID(csiPrefix + source.Driver + "^" + source.VolumeHandle)
}

// driverOf returns the CSI driver of a volume. iSCSI and Fibre Channel have none: their kubelet connects
// by itself, once its Node lists the volume as attached.
func driverOf(id volumeID) (driver, handle string) {
	if rest, ok := strings.CutPrefix(string(id), csiPrefix); ok {
		driver, handle, _ = strings.Cut(rest, "^")
	}
	return driver, handle
}

// served reports whether the volume is of a kind that this controller attaches. It leaves all others as they are.
func served(id volumeID) bool {
	driver, _ := driverOf(id)
	return driver != "" || strings.HasPrefix(string(id), iscsiPrefix) || strings.HasPrefix(string(id), fcPrefix)
}

// attachmentName is the name under which the kubelet looks for the VolumeAttachment.
func attachmentName(id volumeID, node string) string {
	driver, handle := driverOf(id)
	sum := sha256.Sum256([]byte(handle + driver + node))
	return "csi-" + hex.EncodeToString(sum[:])
}

func iscsiID(portal, iqn string, lun int32) volumeID {
	return volumeID(fmt.Sprintf("%s%s:%s:%d", iscsiPrefix, portal, iqn, lun))
}

func fcID(source *corev1.FCVolumeSource) volumeID {
	if len(source.TargetWWNs) > 0 && source.Lun != nil {
		return volumeID(fmt.Sprintf("%s%v:%d", fcPrefix, source.TargetWWNs, *source.Lun))
	}
	return volumeID(fmt.Sprintf("%s%v", fcPrefix, source.WWIDs))
}

// source is one way in which pods reach a volume. Its id is empty if there is nothing to attach.
type source struct {
	id volumeID
	// name is that of the PersistentVolume, or of the pod's volume or its translation.
	name string
	// inline describes to the CSI driver a volume that is written into a pod.
	inline    *corev1.PersistentVolumeSpec
	exclusive bool
	// problem says why a volume that needs attaching cannot be.
	problem error
}

func exclusive(modes []corev1.PersistentVolumeAccessMode) bool {
	return !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany)
}

func persistentSource(pv *corev1.PersistentVolume) source {
	s := source{name: pv.Name, exclusive: exclusive(pv.Spec.AccessModes)}
	switch translated, err := intree.Volume(pv); {
	case err != nil:
		s.problem = fmt.Errorf("translate it for its CSI driver: %w", err)
	case translated.Spec.CSI != nil:
		s.id = csiID(translated.Spec.CSI)
	case pv.Spec.ISCSI != nil:
		s.id = iscsiID(pv.Spec.ISCSI.TargetPortal, pv.Spec.ISCSI.IQN, pv.Spec.ISCSI.Lun)
	case pv.Spec.FC != nil:
		s.id = fcID(pv.Spec.FC)
	case pv.Spec.FlexVolume != nil:
		s.problem = errFlexVolume
	}
	return s
}

// inlineSources returns the volumes that are written into the pod and need attaching.
func inlineSources(pod *corev1.Pod) (sources []source) {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		s := source{name: v.Name}
		switch translated, err := intree.Inline(v, pod.Namespace); {
		case err != nil:
			s.problem = fmt.Errorf("translate it for its CSI driver: %w", err)
		case translated != nil:
			s.id = csiID(translated.Spec.CSI)
			s.name = translated.Name
			s.inline = &translated.Spec
			s.exclusive = exclusive(translated.Spec.AccessModes)
		case v.ISCSI != nil:
			s.id = iscsiID(v.ISCSI.TargetPortal, v.ISCSI.IQN, v.ISCSI.Lun)
		case v.FC != nil:
			s.id = fcID(v.FC)
		case v.FlexVolume != nil:
			s.problem = errFlexVolume
		default:
			continue
		}
		sources = append(sources, s)
	}
	return sources
}
