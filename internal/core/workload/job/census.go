package job

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/kit"
)

// census is where a Job stands: its stored status, plus all that its pods show and the status does not yet.
type census struct {
	job                 *batchv1.Job
	pods                []*corev1.Pod
	active, terminating []*corev1.Pod
	// listed holds the pods in status.uncountedTerminatedPods.
	listed sets.Set[types.UID]

	succeeded, failed      int
	completed, lostIndexes indexes
	// fatal describes a failure for which the policy fails the Job.
	fatal string
	// retries holds, under a per-index limit, the last failure of each index that may be tried again.
	retries map[int]retry
}

type retry struct {
	pod  *corev1.Pod
	next attempt
}

func (a attempt) tries() int { return a.Failures + a.Ignored }

func takeCensus(job *batchv1.Job, pods []*corev1.Pod) census {
	stored := ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	c := census{
		job: job, pods: pods, active: kit.Filter(pods, kit.PodActive), terminating: kit.Filter(pods, kit.PodTerminating),
		listed:    sets.New(stored.Succeeded...).Insert(stored.Failed...),
		succeeded: int(job.Status.Succeeded) + len(stored.Succeeded), failed: int(job.Status.Failed) + len(stored.Failed),
	}
	for _, pod := range pods {
		switch {
		case !c.unaccounted(pod):
		case pod.Status.Phase == corev1.PodSucceeded:
			c.succeeded++
		case hasFailed(job, pod):
			if c.countsAsFailure(pod) {
				c.failed++
			}
			if r := rule(job, pod); r.action == batchv1.PodFailurePolicyActionFailJob && c.fatal == "" {
				c.fatal = r.message
			}
		}
	}
	if indexed(job) {
		c.findCompletedIndexes()
		c.succeeded = c.completed.count()
	}
	if job.Spec.BackoffLimitPerIndex != nil {
		c.judgeFailedIndexes()
	}
	return c
}

// unaccounted reports whether the pod's outcome is missing from the stored status.
func (c *census) unaccounted(pod *corev1.Pod) bool { return tracked(pod) && !c.listed.Has(pod.UID) }

// countsAsFailure leaves out failures that the policy ignores, and those of indexes that the Job no longer has.
func (c *census) countsAsFailure(pod *corev1.Pod) bool {
	return rule(c.job, pod).action != batchv1.PodFailurePolicyActionIgnore && (!indexed(c.job) || attemptOf(c.job, pod).Index != noIndex)
}

// settled reports whether the index needs no further pod.
func (c *census) settled(index int) bool {
	return index == noIndex || c.completed.has(index) || c.lostIndexes.has(index)
}

func (c *census) findCompletedIndexes() {
	c.lostIndexes = parseIndexes(ptr.Deref(c.job.Status.FailedIndexes, ""), completions(c.job))
	var fresh []span
	for _, pod := range c.pods {
		if pod.Status.Phase == corev1.PodSucceeded && c.unaccounted(pod) {
			if index := attemptOf(c.job, pod).Index; !c.settled(index) {
				fresh = append(fresh, span{index, index})
			}
		}
	}
	c.completed = parseIndexes(c.job.Status.CompletedIndexes, completions(c.job)).with(fresh...)
}

func (c *census) judgeFailedIndexes() {
	c.retries = map[int]retry{}
	var lost []span
	for _, pod := range c.pods {
		if !hasFailed(c.job, pod) || !c.unaccounted(pod) {
			continue
		}
		next, action := attemptOf(c.job, pod), rule(c.job, pod).action
		if action == batchv1.PodFailurePolicyActionIgnore {
			next.Ignored++
		} else {
			next.Failures++
		}
		switch {
		case c.settled(next.Index):
		case action == batchv1.PodFailurePolicyActionFailIndex || next.Failures > int(*c.job.Spec.BackoffLimitPerIndex):
			lost = append(lost, span{next.Index, next.Index})
		case next.tries() > c.retries[next.Index].next.tries():
			c.retries[next.Index] = retry{pod, next}
		}
	}
	c.lostIndexes = c.lostIndexes.with(lost...)
	for _, sp := range lost {
		delete(c.retries, sp.first)
	}
	for _, pod := range c.active {
		delete(c.retries, attemptOf(c.job, pod).Index)
	}
}
