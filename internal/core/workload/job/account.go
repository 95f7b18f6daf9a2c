package job

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/kit"
)

// mostUncounted bounds the pods that are released at once, and with them the size of the status.
const mostUncounted = 500

// account moves each ended pod one step along: listed in the status; released from the finalizer; counted.
// Each step is stored before the next begins, so whichever write is the last, no pod is lost or counted twice.
// It returns the pods to release once the status has been written, and whether all counting is then over.
func account(c census, v verdict, status *batchv1.JobStatus) (release []*corev1.Pod, done bool) {
	waiting := sets.New[types.UID]()
	for _, pod := range c.pods {
		if tracked(pod) && c.listed.Has(pod.UID) {
			waiting.Insert(pod.UID)
			release = append(release, pod)
		}
	}
	stored := ptr.Deref(c.job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	list := &batchv1.UncountedTerminatedPods{Succeeded: kit.Filter(stored.Succeeded, waiting.Has), Failed: kit.Filter(stored.Failed, waiting.Has)}
	status.UncountedTerminatedPods = list
	status.Succeeded += int32(len(stored.Succeeded) - len(list.Succeeded))
	status.Failed += int32(len(stored.Failed) - len(list.Failed))

	closing := v.reached() || c.job.DeletionTimestamp != nil
	for _, pod := range c.pods {
		if len(release) >= mostUncounted {
			break
		}
		succeeded, failed := pod.Status.Phase == corev1.PodSucceeded, hasFailed(c.job, pod)
		if !c.unaccounted(pod) || !closing && (!succeeded && !failed || carriesCount(c, pod)) {
			continue
		}
		release = append(release, pod)
		switch {
		case succeeded && !indexed(c.job):
			list.Succeeded = append(list.Succeeded, pod.UID)
		case !succeeded && (failed || v.failure()) && c.countsAsFailure(pod):
			list.Failed = append(list.Failed, pod.UID)
		}
	}

	// A set of indexes takes the same pod twice without harm, so it needs no list.
	if indexed(c.job) {
		status.CompletedIndexes, status.Succeeded = c.completed.String(), int32(c.succeeded)
	}
	if c.job.Spec.BackoffLimitPerIndex != nil {
		status.FailedIndexes = new(c.lostIndexes.String())
	}
	return release, !slices.ContainsFunc(c.pods, tracked)
}

// carriesCount reports whether the pod is the only record of how often its index has failed.
func carriesCount(c census, pod *corev1.Pod) bool {
	return c.retries[attemptOf(c.job, pod).Index].pod == pod
}
