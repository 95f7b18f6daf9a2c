package statefulset

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/workload/internal/dependents"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/kit"
)

// setState is a StatefulSet with its pods, at one moment.
type setState struct {
	set *appsv1.StatefulSet
	// pods are by ordinal. The ordinals from start to end-1 are wanted.
	pods       map[int]*corev1.Pod
	start, end int
	// update names the revision of the set's template, and current the one that was last rolled out in full.
	current, update string
	now             time.Time
}

func newSetState(set *appsv1.StatefulSet, pods []*corev1.Pod, current, update string, now time.Time) setState {
	state := setState{set: set, pods: make(map[int]*corev1.Pod, len(pods)), current: current, update: update, now: now}
	if set.Spec.Ordinals != nil {
		state.start = int(set.Spec.Ordinals.Start)
	}
	state.end = state.start + int(ptr.Deref(set.Spec.Replicas, 1))
	for _, pod := range pods {
		if _, ordinal, ok := splitName(pod.Name); ok {
			state.pods[ordinal] = pod
		}
	}
	return state
}

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return set.Name + "-" + strconv.Itoa(ordinal)
}

// splitName takes the ordinal off the name of a pod or a claim. "web-01" has none: it is not the pod web-1.
func splitName(name string) (stem string, ordinal int, ok bool) {
	i := strings.LastIndex(name, "-")
	ordinal, err := strconv.Atoi(name[i+1:])
	if i < 0 || err != nil || strconv.Itoa(ordinal) != name[i+1:] {
		return "", 0, false
	}
	return name[:i], ordinal, true
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

func (state setState) wanted(ordinal int) bool { return state.start <= ordinal && ordinal < state.end }

// descending returns the ordinals that have a pod, highest first.
func (state setState) descending() []int {
	ordinals := slices.Sorted(maps.Keys(state.pods))
	slices.Reverse(ordinals)
	return ordinals
}

// available reports whether there is a pod that serves and will go on serving.
func (state setState) available(pod *corev1.Pod) bool {
	if pod == nil || !kit.PodActive(pod) {
		return false
	}
	available, _ := kit.PodAvailable(pod, state.set.Spec.MinReadySeconds, state.now)
	return available
}

func (state setState) rolls() bool {
	strategy := state.set.Spec.UpdateStrategy.Type
	return strategy != appsv1.OnDeleteStatefulSetStrategyType && !state.recreates()
}

func (state setState) recreates() bool {
	return state.set.Spec.UpdateStrategy.Type == appsv1.RecreateStatefulSetStrategyType
}

// partition is the lowest ordinal that a rolling update touches.
func (state setState) partition() int {
	if rolling := state.set.Spec.UpdateStrategy.RollingUpdate; rolling != nil && state.rolls() {
		return state.start + int(ptr.Deref(rolling.Partition, 0))
	}
	return state.start
}

// revisionFor names the revision that a pod made now at the ordinal would have.
func (state setState) revisionFor(ordinal int) string {
	boundary := state.partition()
	if state.rolls() && state.set.Spec.UpdateStrategy.RollingUpdate == nil && state.current != state.update {
		// With no partition to go by, a pod that the update has yet to reach comes back as it was.
		for other, pod := range state.pods {
			if other != ordinal && pod.DeletionTimestamp == nil && revisionOf(pod) == state.current {
				boundary++
			}
		}
	}
	if ordinal < boundary {
		return state.current
	}
	return state.update
}

// surplusHistory returns the lowest of the unused revisions that are past the limit.
func (state setState) surplusHistory(older []*appsv1.ControllerRevision) []*appsv1.ControllerRevision {
	used := map[string]bool{state.current: true}
	for _, pod := range state.pods {
		used[revisionOf(pod)] = true
	}
	unused := kit.Filter(older, func(r *appsv1.ControllerRevision) bool { return !used[r.Name] })
	limit := int(ptr.Deref(state.set.Spec.RevisionHistoryLimit, math.MaxInt32))
	if limit < 0 {
		return nil
	}
	return unused[:max(0, len(unused)-limit)]
}

func identity(set *appsv1.StatefulSet, ordinal int) labels.Set {
	return labels.Set{appsv1.StatefulSetPodNameLabel: podName(set, ordinal), appsv1.PodIndexLabel: strconv.Itoa(ordinal)}
}

// newPod returns the set's pod of that ordinal, made from a revision's template.
func newPod(set *appsv1.StatefulSet, ordinal int, template *corev1.PodTemplateSpec, revision string) *corev1.Pod {
	pod := dependents.NewPod(template, set, kind.StatefulSet)
	pod.Name = podName(set, ordinal)
	pod.Labels = labels.Merge(pod.Labels, identity(set, ordinal))
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision
	pod.Spec.Hostname = pod.Name
	pod.Spec.Subdomain = set.Spec.ServiceName
	var volumes []corev1.Volume
	for _, claim := range set.Spec.VolumeClaimTemplates {
		sameName := func(v corev1.Volume) bool { return v.Name == claim.Name }
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(claim.Name, pod.Name)}}
		volumes = append(slices.DeleteFunc(volumes, sameName), corev1.Volume{Name: claim.Name, VolumeSource: source})
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, sameName)
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
	return pod
}
