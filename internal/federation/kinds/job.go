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
	// Abandoned is the end of a CronJob's run whose member was lost. Waiting for it could hold up every later run.
	Abandoned = "Abandoned"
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
	last := countParts(s, parts, m)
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
	case allComplete(m):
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

// allComplete reports whether every part is complete. Of whole copies, one in a lost member is not waited for.
func allComplete(m Members) bool {
	some := false
	for name, e := range m.Record.Members {
		if e.Ended == "" && !m.Lost.Has(name) {
			return false
		}
		some = some || e.Ended == Complete
	}
	return some
}

// podsEnded returns how many pods have succeeded and failed: in all of the parts, or in the worst of whole copies,
// which is what compares with the spec's completions and backoffLimit.
func podsEnded(parts []part[batchv1.Job], m Members) (succeeded, failed int32) {
	var successes []int32
	for name, e := range m.Record.Members {
		good, bad := int32(e.Succeeded), int32(e.Failed)
		if i := slices.IndexFunc(parts, func(p part[batchv1.Job]) bool { return p.member == name }); i >= 0 && e.Ended == "" {
			good = parts[i].copy.Status.Succeeded
			bad = parts[i].copy.Status.Failed
		}
		switch {
		case !m.Record.Each:
			succeeded += good
			failed += bad
		case !m.Lost.Has(name):
			successes = append(successes, good)
			failed = max(failed, bad)
		}
	}
	if len(successes) > 0 {
		succeeded = slices.Min(successes)
	}
	return succeeded, failed
}

// countParts sets the counts and the start time. It returns the latest completion seen.
func countParts(s *batchv1.JobStatus, parts []part[batchv1.Job], m Members) (last metav1.Time) {
	record := m.Record
	var ready, terminating int32
	s.Active = 0
	started := s.StartTime != nil
	for _, p := range parts {
		status := p.copy.Status
		if record.Members[p.member].Ended == "" {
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
		// The indexes of whole copies differ by member, and could contradict each other.
		if status.CompletedIndexes != "" && !record.Each {
			s.CompletedIndexes = status.CompletedIndexes
		}
		if status.FailedIndexes != nil && !record.Each {
			s.FailedIndexes = status.FailedIndexes
		}
	}
	// These two fall while a member is away, which the API server would refuse.
	succeeded, failed := podsEnded(parts, m)
	s.Succeeded = max(s.Succeeded, succeeded)
	s.Failed = max(s.Failed, failed)
	s.Ready = new(min(ready, s.Active))
	s.Terminating = &terminating
	return last
}

func whyFailed(member string, parts []part[batchv1.Job], record placement.Record) (reason, message string) {
	switch record.Members[member].Ended {
	case Unjoined:
		return "MemberUnjoined", member + " was unjoined before its part ended"
	case Abandoned:
		return "MemberLost", member + " was lost during the run, which may still go on there"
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
