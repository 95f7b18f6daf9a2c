package manifest

import (
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Mount shows the keys of a Secret or a ConfigMap in flyball's namespace as the files of a folder.
type Mount struct {
	// Secret names one in flyball-system.
	Secret string `json:"secret,omitempty"`
	// ConfigMap names one, in place of a Secret.
	ConfigMap string `json:"configMap,omitempty"`
	// Path is the folder in which its keys appear.
	Path string `json:"path"`
}

// ValidateMounts checks the mounts of one slice.
func ValidateMounts(mounts []Mount) error {
	taken := sets.New("/", configDir)
	for i, m := range mounts {
		switch folder := path.Clean(m.Path); {
		case (m.Secret == "") == (m.ConfigMap == ""):
			return fmt.Errorf("mounts[%d] needs either secret or configMap", i)
		case len(validation.IsDNS1123Subdomain(m.Secret+m.ConfigMap)) > 0:
			return fmt.Errorf("mounts[%d]: no object can be named %q", i, m.Secret+m.ConfigMap)
		case !path.IsAbs(folder):
			return fmt.Errorf("mounts[%d]: path must be absolute, not %q", i, m.Path)
		case taken.Has(folder):
			return fmt.Errorf("mounts[%d]: the path %s is in use", i, folder)
		default:
			taken.Insert(folder)
		}
	}
	return nil
}

// volumesOf returns the config's volume, and then those of the mounts.
func volumesOf(mounts []Mount) ([]corev1.Volume, []corev1.VolumeMount) {
	config, place := configVolume()
	volumes, places := []corev1.Volume{config}, []corev1.VolumeMount{place}
	for i, m := range mounts {
		volume := corev1.Volume{Name: fmt.Sprint("files-", i+1)}
		if m.Secret != "" {
			volume.Secret = &corev1.SecretVolumeSource{SecretName: m.Secret}
		} else {
			volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: m.ConfigMap}}
		}
		volumes, places = append(volumes, volume), append(places, corev1.VolumeMount{Name: volume.Name, MountPath: m.Path, ReadOnly: true})
	}
	return volumes, places
}
