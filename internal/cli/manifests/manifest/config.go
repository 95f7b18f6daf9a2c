package manifest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/config"
)

const (
	configKey = "flyball.yaml"
	// configAnnotation puts the config in the pod template, so each revision has its own. A shared object would
	// pass a bad upgrade's config on to the old pods as they restart.
	configAnnotation = "flyball.io/config"
	// configLimitKiB is half of what an object's annotations may hold. `kubectl apply` copies the whole Deployment into one.
	configLimitKiB = 128
)

// ValidateConfig checks that the text of a config file fits in a pod template.
func ValidateConfig(text []byte) error {
	if len(text) > configLimitKiB<<10 {
		return fmt.Errorf("the config has %d bytes, and a pod template holds at most %d KiB of it", len(text), configLimitKiB)
	}
	return nil
}

// configVolume shows the annotation as a file.
func configVolume() (corev1.Volume, corev1.VolumeMount) {
	file := corev1.DownwardAPIVolumeFile{
		Path: configKey, FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + configAnnotation + "']"},
	}
	volume := corev1.Volume{Name: "flyball-config"}
	volume.DownwardAPI = &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{file}}
	return volume, corev1.VolumeMount{Name: volume.Name, MountPath: config.PodDirectory, ReadOnly: true}
}
