package kind

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// mostRecentPods bounds the pods that are remembered for others to share memory with.
const mostRecentPods = 1024

// recentPods holds the last trimmed pod of each of some owners. The zero value is empty.
type recentPods struct{ byOwner map[types.UID]*corev1.Pod }

// share lets the pod share memory with its earlier state or, if that is nil, with another pod of its owner.
func (r *recentPods) share(pod, earlier *corev1.Pod) {
	if len(pod.OwnerReferences) == 0 {
		return
	}
	owner := pod.OwnerReferences[0].UID
	other := cmp.Or(earlier, r.byOwner[owner])
	if other != nil {
		sharePod(pod, other)
	}
	full := len(r.byOwner) == mostRecentPods
	if r.byOwner == nil || (full && other == nil) {
		r.byOwner = map[types.UID]*corev1.Pod{}
	}
	if len(r.byOwner) < mostRecentPods {
		r.byOwner[owner] = pod
	}
}

// sharePod makes a trimmed pod use another's memory for the parts in which they are equal. Pods of one owner are
// mostly alike, and cached objects never change.
func sharePod(pod, other *corev1.Pod) {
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

func trimPod(pod *corev1.Pod) {
	spec := &pod.Spec
	trimContainers(spec.InitContainers)
	trimContainers(spec.Containers)
	spec.EphemeralContainers = nil
	spec.SecurityContext = nil
	spec.DNSConfig = nil
	spec.ImagePullSecrets = nil
	spec.HostAliases = nil
	spec.TopologySpreadConstraints = nil
	// These volumes need nothing from a controller. Copying frees the array that held them.
	spec.Volumes = append([]corev1.Volume(nil), slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.EmptyDir != nil || v.HostPath != nil
	})...)

	trimStatuses(pod.Status.InitContainerStatuses)
	trimStatuses(pod.Status.ContainerStatuses)
	pod.Status.EphemeralContainerStatuses = nil
	// The decoder's slice has spare capacity.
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
