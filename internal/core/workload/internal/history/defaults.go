package history

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// fillDefaults sets what the API server sets in a pod template. The server fills in new defaults when it
// reads a workload, but not in the workload's revisions, whose data it does not look into.
func fillDefaults(spec *corev1.PodSpec) {
	fill(&spec.DNSPolicy, corev1.DNSClusterFirst)
	fill(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	fill(&spec.SchedulerName, corev1.DefaultSchedulerName)
	fill(&spec.SecurityContext, &corev1.PodSecurityContext{})
	fill(&spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	fill(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			fillContainer(&containers[i])
		}
	}
	for i := range spec.Volumes {
		fillVolume(&spec.Volumes[i].VolumeSource)
		fillDisk(&spec.Volumes[i].VolumeSource)
	}
}

func fill[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }

func fillContainer(c *corev1.Container) {
	fill(&c.ImagePullPolicy, pullPolicy(c.Image))
	fill(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	fill(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range c.Ports {
		fill(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, env := range c.Env {
		if from := env.ValueFrom; from != nil {
			fillField(from.FieldRef)
			if from.FileKeyRef != nil {
				fill(&from.FileKeyRef.Optional, new(false))
			}
		}
	}
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		fillProbe(probe)
	}
	if c.Lifecycle != nil {
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				fillGet(hook.HTTPGet)
			}
		}
	}
}

// pullPolicy is Always for an image whose tag is latest, said or implied.
func pullPolicy(image string) corev1.PullPolicy {
	name, _, pinned := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	impliesLatest := image != "" && !tagged && !pinned
	if tag == "latest" || impliesLatest {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func fillProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	fill(&probe.TimeoutSeconds, 1)
	fill(&probe.PeriodSeconds, 10)
	fill(&probe.SuccessThreshold, 1)
	fill(&probe.FailureThreshold, 3)
	fillGet(probe.HTTPGet)
	if probe.GRPC != nil {
		fill(&probe.GRPC.Service, new(""))
	}
}

func fillGet(get *corev1.HTTPGetAction) {
	if get != nil {
		fill(&get.Path, "/")
		fill(&get.Scheme, corev1.URISchemeHTTP)
	}
}

func fillField(field *corev1.ObjectFieldSelector) {
	if field != nil {
		fill(&field.APIVersion, "v1")
	}
}

func fillVolume(v *corev1.VolumeSource) {
	fill(v, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	var files []corev1.DownwardAPIVolumeFile
	switch {
	case v.Secret != nil:
		fill(&v.Secret.DefaultMode, new(corev1.SecretVolumeSourceDefaultMode))
	case v.ConfigMap != nil:
		fill(&v.ConfigMap.DefaultMode, new(corev1.ConfigMapVolumeSourceDefaultMode))
	case v.DownwardAPI != nil:
		fill(&v.DownwardAPI.DefaultMode, new(corev1.DownwardAPIVolumeSourceDefaultMode))
		files = v.DownwardAPI.Items
	case v.Projected != nil:
		fill(&v.Projected.DefaultMode, new(corev1.ProjectedVolumeSourceDefaultMode))
		for _, source := range v.Projected.Sources {
			if source.ServiceAccountToken != nil {
				fill(&source.ServiceAccountToken.ExpirationSeconds, new(int64(3600)))
			}
			if source.DownwardAPI != nil {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	case v.HostPath != nil:
		fill(&v.HostPath.Type, new(corev1.HostPathUnset))
	case v.Image != nil:
		fill(&v.Image.PullPolicy, pullPolicy(v.Image.Reference))
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		fill(&v.Ephemeral.VolumeClaimTemplate.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
	}
	for _, file := range files {
		fillField(file.FieldRef)
	}
}

func fillDisk(v *corev1.VolumeSource) {
	switch {
	case v.ISCSI != nil:
		fill(&v.ISCSI.ISCSIInterface, "default")
	case v.RBD != nil:
		fill(&v.RBD.RBDPool, "rbd")
		fill(&v.RBD.RadosUser, "admin")
		fill(&v.RBD.Keyring, "/etc/ceph/keyring")
	case v.AzureDisk != nil:
		fill(&v.AzureDisk.CachingMode, new(corev1.AzureDataDiskCachingReadWrite))
		fill(&v.AzureDisk.Kind, new(corev1.AzureSharedBlobDisk))
		fill(&v.AzureDisk.FSType, new("ext4"))
		fill(&v.AzureDisk.ReadOnly, new(false))
	case v.ScaleIO != nil:
		fill(&v.ScaleIO.StorageMode, "ThinProvisioned")
		fill(&v.ScaleIO.FSType, "xfs")
	}
}
