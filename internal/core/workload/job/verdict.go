package job

import (
	"fmt"
	"math"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/workload/internal/jobstate"
)

// verdict is how a Job is going to end: its FailureTarget or SuccessCriteriaMet condition. It is zero while that is open.
type verdict struct {
	condition       batchv1.JobConditionType
	reason, message string
}

func (v verdict) reached() bool { return v.condition != "" }

func (v verdict) failure() bool { return v.condition == batchv1.JobFailureTarget }

// judge tries the grounds for ending a Job, in their order of precedence.
func judge(c census, start *metav1.Time, now time.Time) verdict {
	job, spec := c.job, c.job.Spec
	if earlier := jobstate.Holding(job, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet); earlier != nil {
		return verdict{earlier.Type, earlier.Reason, earlier.Message}
	}
	fail := func(reason, message string) verdict { return verdict{batchv1.JobFailureTarget, reason, message} }
	limit, lost := int(ptr.Deref(spec.BackoffLimit, 6)), c.lostIndexes.count()
	left, timed := timeLeft(job, start, now)
	switch met := metSuccessRule(job, c.completed); {
	case c.fatal != "":
		return fail(batchv1.JobReasonPodFailurePolicy, c.fatal)
	case c.failed > limit || restarts(c) >= max(limit, 1):
		return fail(batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit")
	case timed && left <= 0:
		return fail(batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline")
	case spec.MaxFailedIndexes != nil && lost > int(*spec.MaxFailedIndexes):
		return fail(batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes")
	case lost > 0 && lost+c.succeeded >= completions(job):
		return fail(batchv1.JobReasonFailedIndexes, "Job has failed indexes")
	case met >= 0:
		return verdict{batchv1.JobSuccessCriteriaMet, batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", met)}
	case c.succeeded >= int(ptr.Deref(spec.Completions, 1)) && len(c.active) == 0:
		return verdict{batchv1.JobSuccessCriteriaMet, batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods"}
	}
	return verdict{}
}

// restarts counts the failures that kubelets retry in place, which never fail a pod.
func restarts(c census) (n int) {
	if c.job.Spec.Template.Spec.RestartPolicy != corev1.RestartPolicyOnFailure {
		return 0
	}
	for _, pod := range c.active {
		n += restartCount(pod)
	}
	return n
}

// timeLeft returns the time until the Job's deadline, if its clock is running.
func timeLeft(job *batchv1.Job, start *metav1.Time, now time.Time) (left time.Duration, timed bool) {
	if job.Spec.ActiveDeadlineSeconds == nil || start == nil || suspended(job) {
		return 0, false
	}
	// More seconds than this would overflow, and are as good as for ever.
	seconds := min(*job.Spec.ActiveDeadlineSeconds, math.MaxUint32)
	return start.Add(time.Duration(seconds) * time.Second).Sub(now), true
}
