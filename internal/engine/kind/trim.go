package kind

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim drops, in place, what no controller reads. Of the metadata only managedFields goes: a status
// update writes annotations back, so they must stay whole.
func (s Source) Trim(obj Object) {
	obj.SetManagedFields(nil)
	switch obj := obj.(type) {
	case *corev1.Pod:
		trimPod(obj)
	case *corev1.Node:
		obj.Status.Images = nil
	case *metav1.PartialObjectMetadata:
		obj.SetGroupVersionKind(s.GroupVersionKind())
	}
}

func trimPod(pod *corev1.Pod) {
	spec := &pod.Spec
	trimContainers(spec.InitContainers)
	trimContainers(spec.Containers)
	spec.EphemeralContainers, spec.SecurityContext, spec.DNSConfig = nil, nil, nil
	spec.ImagePullSecrets, spec.HostAliases, spec.TopologySpreadConstraints = nil, nil, nil
	// These volumes need nothing from a controller. Copying frees the array that held them.
	spec.Volumes = append([]corev1.Volume(nil), slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.EmptyDir != nil || v.HostPath != nil
	})...)

	trimStatuses(pod.Status.InitContainerStatuses)
	trimStatuses(pod.Status.ContainerStatuses)
	pod.Status.EphemeralContainerStatuses = nil
	// Decoding leaves room to spare.
	pod.Status.Conditions = slices.Clone(pod.Status.Conditions)
}

func trimContainers(containers []corev1.Container) {
	for i, c := range containers {
		containers[i] = corev1.Container{Name: c.Name, Ports: c.Ports, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
	}
}

func trimStatuses(statuses []corev1.ContainerStatus) {
	for i, s := range statuses {
		statuses[i] = corev1.ContainerStatus{
			Name: s.Name, State: s.State, Ready: s.Ready, RestartCount: s.RestartCount,
			AllocatedResources: s.AllocatedResources, Resources: s.Resources,
		}
	}
}
