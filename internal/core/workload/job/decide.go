package job

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/internal/jobstate"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// plan is one sync's work, in the order in which it must be done.
type plan struct {
	Create []attempt
	// Retrack holds wanted pods that lack the finalizer.
	Retrack []*corev1.Pod
	// Dismiss holds surplus pods. They lose the finalizer before they are deleted, and so are no failures.
	Dismiss []*corev1.Pod
	Status  batchv1.JobStatus
	// Release holds pods whose finalizer may go, and Stop those that a verdict ends. Both rest on Status.
	Release, Stop []*corev1.Pod
	Wait          time.Duration
}

// decide plans the next step of an unfinished Job. The pods come in a stable order.
func decide(job *batchv1.Job, pods []*corev1.Pod, s streak, now time.Time) plan {
	c := takeCensus(job, pods)
	stamp := metav1.NewTime(now.Truncate(time.Second))
	p := plan{Status: *job.Status.DeepCopy()}
	status := &p.Status
	status.Active, status.Terminating = int32(len(c.active)), new(int32(len(c.terminating)))
	status.Ready = new(int32(len(kit.Filter(c.active, kit.PodReady))))

	resuming := !suspended(job) && jobstate.Holding(job, batchv1.JobSuspended) != nil
	if status.StartTime == nil && !suspended(job) {
		status.StartTime = &stamp
	}
	clock := status.StartTime
	if resuming {
		clock = &stamp
	}
	v := judge(c, clock, now)
	var counted bool
	p.Release, counted = account(c, v, status)

	switch {
	case v.reached():
		// Deleted while still tracked, a pod would be a failure even of a Job that has succeeded.
		free := slices.Concat(kit.Filter(c.active, untracked), kit.Filter(p.Release, kit.PodActive))
		p.Stop = free[:min(len(free), share)]
		setCondition(status, v.condition, corev1.ConditionTrue, v.reason, v.message, stamp)
		if counted && len(c.active)+len(c.terminating) == 0 {
			finish(job, status, v, stamp)
		}
		return p
	case job.DeletionTimestamp != nil:
		return p
	case suspended(job):
		status.StartTime = nil
		setCondition(status, batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended", stamp)
	case resuming:
		status.StartTime = &stamp
		setCondition(status, batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed", stamp)
	}

	keep, surplus := choose(c, now)
	p.Retrack = kit.Filter(keep, untracked)
	if p.Dismiss = surplus[:min(len(surplus), share)]; len(surplus) == 0 {
		p.Create, p.Wait = recruit(c, s, now)
	}
	if left, timed := timeLeft(job, clock, now); timed {
		p.Wait = reconcile.Sooner(p.Wait, left)
	}
	return p
}

func finish(job *batchv1.Job, status *batchv1.JobStatus, v verdict, now metav1.Time) {
	// The API server demands a start of every finished Job that had anything to do, even a suspended one.
	if empty := job.Spec.Completions != nil && completions(job) == 0; status.StartTime == nil && !empty {
		status.StartTime = &now
	}
	if v.failure() {
		setCondition(status, batchv1.JobFailed, corev1.ConditionTrue, v.reason, v.message, now)
		return
	}
	setCondition(status, batchv1.JobComplete, corev1.ConditionTrue, v.reason, v.message, now)
	// A process whose clock is ahead may have set the start, and the end must not precede it.
	if status.CompletionTime = &now; now.Before(status.StartTime) {
		status.CompletionTime = status.StartTime
	}
}

func setCondition(status *batchv1.JobStatus, t batchv1.JobConditionType, value corev1.ConditionStatus, reason, message string, now metav1.Time) {
	want := batchv1.JobCondition{Type: t, Status: value, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now}
	reconcile.TransitionCondition(&status.Conditions, want)
}
