package kinds

import (
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// How a Job's part ends.
const (
	Complete = string(batchv1.JobComplete)
	Failed   = string(batchv1.JobFailed)
	// Unjoined is the end of a part whose member left first.
	Unjoined = "Unjoined"
)

// JobOf returns the fields of a Job's spec that are divided.
func JobOf(job *Object) placement.Job {
	j := placement.Job{Parallelism: Int(job, "spec", "parallelism"), Indexed: Text(job, "spec", "completionMode") == string(batchv1.IndexedCompletion)}
	if n, found, _ := unstructured.NestedInt64(job.Object, "spec", "completions"); found {
		j.Completions = &n
	}
	return j
}

// Ending returns Complete or Failed for a Job that has ended, and otherwise "".
func Ending(job *Object) string {
	status, _ := job.Object["status"].(map[string]any)
	for _, end := range []string{Failed, Complete} {
		if Condition(status, end)["status"] == string(corev1.ConditionTrue) {
			return end
		}
	}
	return ""
}

// FailedPart returns the first member whose part ended without completing, or "".
func FailedPart(r placement.Record) string {
	for _, member := range slices.Sorted(maps.Keys(r.Members)) {
		if end := r.Members[member].Ended; end != "" && end != Complete {
			return member
		}
	}
	return ""
}

func mergeJob(hub *batchv1.Job, parts []part[batchv1.Job], m Members) {
	if Ending(m.Hub) != "" || len(m.Record.Members) == 0 {
		return
	}
	s := &hub.Status
	now := metav1.NewTime(m.Now)
	running, last := countParts(s, parts, m.Record)
	end := func(interim, final batchv1.JobConditionType, reason, message string) {
		setJobCondition(s, interim, corev1.ConditionTrue, reason, message, now)
		if s.Active == 0 && ptr.Deref(s.Terminating, 0) == 0 {
			setJobCondition(s, final, corev1.ConditionTrue, reason, message, now)
			if s.StartTime == nil {
				s.StartTime = &now
			}
		}
	}
	switch failed := FailedPart(m.Record); {
	case failed != "":
		reason, message := whyFailed(failed, parts, m.Record)
		end(batchv1.JobFailureTarget, batchv1.JobFailed, reason, message)
	case running == 0:
		end(batchv1.JobSuccessCriteriaMet, batchv1.JobComplete, batchv1.JobReasonCompletionsReached, "Every member's part is complete")
		s.CompletionTime = &now
		if !last.IsZero() {
			s.CompletionTime = &last
		}
		if s.CompletionTime.Before(s.StartTime) {
			s.CompletionTime = s.StartTime
		}
	case ptr.Deref(hub.Spec.Suspend, false) && s.Active == 0:
		setJobCondition(s, batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "The parts are suspended", now)
	case reconcile.FindCondition(s.Conditions, batchv1.JobSuspended) != nil:
		setJobCondition(s, batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "The parts are resumed", now)
	}
}

// countParts sets the counts and the start time. It returns how many parts have not ended, and the latest completion seen.
func countParts(s *batchv1.JobStatus, parts []part[batchv1.Job], record placement.Record) (running int, last metav1.Time) {
	var succeeded, failed, ready, terminating int32
	for _, e := range record.Members {
		succeeded += int32(e.Succeeded)
		failed += int32(e.Failed)
		if e.Ended == "" {
			running++
		}
	}
	s.Active = 0
	started := s.StartTime != nil
	for _, p := range parts {
		status := p.copy.Status
		if record.Members[p.member].Ended == "" {
			succeeded += status.Succeeded
			failed += status.Failed
			s.Active += status.Active
			ready += ptr.Deref(status.Ready, 0)
			terminating += ptr.Deref(status.Terminating, 0)
		}
		if !started && status.StartTime != nil && (s.StartTime == nil || status.StartTime.Before(s.StartTime)) {
			s.StartTime = status.StartTime
		}
		if status.CompletionTime != nil && last.Before(status.CompletionTime) {
			last = *status.CompletionTime
		}
		if status.CompletedIndexes != "" {
			s.CompletedIndexes = status.CompletedIndexes
		}
		if status.FailedIndexes != nil {
			s.FailedIndexes = status.FailedIndexes
		}
	}
	// These two sums fall while a member is away, which the API server would refuse.
	s.Succeeded = max(s.Succeeded, succeeded)
	s.Failed = max(s.Failed, failed)
	s.Ready = new(min(ready, s.Active))
	s.Terminating = &terminating
	return running, last
}

func whyFailed(member string, parts []part[batchv1.Job], record placement.Record) (reason, message string) {
	if record.Members[member].Ended == Unjoined {
		return "MemberUnjoined", member + " was unjoined before its part ended"
	}
	for _, p := range parts {
		for _, c := range p.copy.Status.Conditions {
			if p.member == member && c.Type == batchv1.JobFailed {
				return c.Reason, member + ": " + c.Message
			}
		}
	}
	return "PartFailed", "the part in " + member + " failed"
}

func setJobCondition(s *batchv1.JobStatus, name batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string, now metav1.Time) {
	c := batchv1.JobCondition{Type: name, Status: status, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now}
	reconcile.TransitionCondition(&s.Conditions, c)
}
