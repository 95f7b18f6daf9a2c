package kind

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
)

// Share makes a trimmed pod use another's memory for the parts in which they are equal. Pods of one owner are
// mostly alike, and cached objects never change.
func Share(pod, other *corev1.Pod) {
	share(&pod.Labels, other.Labels)
	share(&pod.Annotations, other.Annotations)
	share(&pod.OwnerReferences, other.OwnerReferences)
	share(&pod.Spec.InitContainers, other.Spec.InitContainers)
	share(&pod.Spec.Containers, other.Spec.Containers)
	share(&pod.Spec.Volumes, other.Spec.Volumes)
	share(&pod.Spec.NodeSelector, other.Spec.NodeSelector)
	share(&pod.Spec.Affinity, other.Spec.Affinity)
	share(&pod.Spec.Tolerations, other.Spec.Tolerations)
	shareResources(pod.Status.InitContainerStatuses, other.Status.InitContainerStatuses)
	shareResources(pod.Status.ContainerStatuses, other.Status.ContainerStatuses)
}

func shareResources(statuses, others []corev1.ContainerStatus) {
	for i := range min(len(statuses), len(others)) {
		share(&statuses[i].AllocatedResources, others[i].AllocatedResources)
		share(&statuses[i].Resources, others[i].Resources)
	}
}

func share[T any](own *T, other T) {
	if reflect.DeepEqual(*own, other) {
		*own = other
	}
}
