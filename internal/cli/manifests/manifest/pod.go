package manifest

import (
	"fmt"
	"path"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/config"
)

const (
	port     = 8080
	portName = "http"
	// nonRoot is the user that distroless images keep for the purpose.
	nonRoot = 65532
	// lingerSeconds is how long a deleted pod goes on working. If it runs the ReplicaSet controller and is
	// the last of its slice, nothing else can create its successor.
	lingerSeconds = 5
)

func (d Deployment) pod(name string) corev1.PodTemplateSpec {
	volumes, mounts := volumesOf(d.Mounts)
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      union(d.Values.PodLabels, labels(d.Slice.Name)),
			Annotations: union(d.Values.PodAnnotations, map[string]string{configAnnotation: string(d.Config)}),
		},
		Spec: corev1.PodSpec{
			ServiceAccountName:        name,
			PriorityClassName:         d.Values.priorityClass(),
			ImagePullSecrets:          d.Values.ImagePullSecrets,
			NodeSelector:              union(d.Values.NodeSelector, map[string]string{corev1.LabelOSStable: "linux"}),
			Tolerations:               d.tolerations(),
			Affinity:                  d.affinity(),
			TopologySpreadConstraints: d.spread(),
			SecurityContext:           d.securityContext(),
			Volumes:                   append(volumes, d.Values.ExtraVolumes...),
			Containers:                []corev1.Container{d.container(mounts)},
		},
	}
}

func (d Deployment) container(mounts []corev1.VolumeMount) corev1.Container {
	probe := func(path string, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(portName)}},
			PeriodSeconds: 5, TimeoutSeconds: 5, FailureThreshold: failures,
		}
	}
	args := []string{"run", "--config=" + path.Join(config.PodDirectory, configKey), "--slice=" + d.Slice.Name, fmt.Sprintf("--serve=:%d", port)}
	resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
	}}
	return corev1.Container{
		Name:            "flyball",
		Image:           d.Image,
		ImagePullPolicy: ptr.Deref(d.Values.ImagePullPolicy, ""),
		Args:            slices.Concat(args, d.Values.ExtraArgs),
		Env:             d.Values.Env,
		EnvFrom:         d.Values.EnvFrom,
		Ports:           []corev1.ContainerPort{{Name: portName, ContainerPort: port}},
		VolumeMounts:    slices.Concat(mounts, d.Values.ExtraVolumeMounts),
		LivenessProbe:   probe("/livez", 12),
		ReadinessProbe:  probe("/readyz", 3),
		Lifecycle:       &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: lingerSeconds}}},
		Resources:       ptr.Deref(given(d.Values.Resources), resources),
		SecurityContext: confined(),
	}
}

func confined() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

func (d Deployment) securityContext() *corev1.PodSecurityContext {
	unprivileged := corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(nonRoot)), RunAsGroup: new(int64(nonRoot))}
	security := ptr.Deref(given(d.Values.PodSecurityContext), unprivileged)
	if security.SeccompProfile == nil {
		security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	return &security
}

// given returns nil for a value that was written as {}, which in a chart means the default.
func given[T any](value *T) *T {
	if value == nil || reflect.ValueOf(*value).IsZero() {
		return nil
	}
	return value
}

// volumesOf returns the config's volume, and then those of the mounts.
func volumesOf(mounts []config.Mount) ([]corev1.Volume, []corev1.VolumeMount) {
	own, place := configVolume()
	volumes, places := []corev1.Volume{own}, []corev1.VolumeMount{place}
	for i, m := range mounts {
		volume := corev1.Volume{Name: fmt.Sprint("files-", i+1)}
		if m.Secret != "" {
			volume.Secret = &corev1.SecretVolumeSource{SecretName: m.Secret}
		} else {
			volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: m.ConfigMap}}
		}
		volumes = append(volumes, volume)
		places = append(places, corev1.VolumeMount{Name: volume.Name, MountPath: m.Path, ReadOnly: true})
	}
	return volumes, places
}
