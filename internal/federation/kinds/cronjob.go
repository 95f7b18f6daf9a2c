package kinds

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// A CronJob that is to fire once is scheduled on the hub. A member cannot be stopped from firing while it is out of
// reach, nor from making up a run when it returns. So every copy is suspended, and each run is a Job on the hub,
// which is federated like any other.

// ScheduledOnHub reports whether the hub starts the CronJob's runs.
func ScheduledOnHub(cronJob metav1.Object) bool {
	record, _ := placement.ReadRecord(cronJob.GetAnnotations()) // What cannot be read is empty.
	return record.Scheduled && reconcile.HasFinalizer(cronJob, v1alpha1.FederationFinalizer)
}

// MarkRun has a new Job federated from its first moment, so that the hub never starts its pods.
func MarkRun(job *batchv1.Job) {
	job.Finalizers = append(job.Finalizers, v1alpha1.FederationFinalizer)
	metav1.SetMetaDataLabel(&job.ObjectMeta, HeldLabel, "true")
}

// Unplaced reports whether a run has not been given to a member yet.
func Unplaced(job *batchv1.Job) bool {
	record, _ := placement.ReadRecord(job.Annotations) // What cannot be read is empty.
	return len(record.Members) == 0
}

// CronJobOf returns the reference to the CronJob that controls an object, or nil.
func CronJobOf(obj metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOf(obj)
	if owner == nil || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() != (schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}) {
		return nil
	}
	return owner
}

// ActiveRuns returns the names of the Jobs that a CronJob lists as running.
func ActiveRuns(cronJob *Object) (names []string) {
	active, _, _ := unstructured.NestedFieldNoCopy(cronJob.Object, "status", "active")
	for _, ref := range items(active) {
		names = append(names, Text(&Object{Object: ref}, "name"))
	}
	return names
}

// HandedOver reports whether the hub can take the schedule over from a member's copy without repeating a run, or
// overlapping one where that is forbidden.
func HandedOver(hub, c *Object) bool {
	suspended, _, _ := unstructured.NestedBool(c.Object, "spec", "suspend")
	overlaps := len(ActiveRuns(c)) > 0 && Text(hub, "spec", "concurrencyPolicy") == string(batchv1.ForbidConcurrent)
	// The API server writes these times in UTC, so they sort as text.
	known := Text(c, "status", "lastScheduleTime") <= Text(hub, "status", "lastScheduleTime")
	return suspended && known && !overlaps
}

// mergeCronJob shows the latest run of any member and the oldest of their last successes, so that a run that failed
// in one member shows.
func mergeCronJob(hub *batchv1.CronJob, parts []part[batchv1.CronJob], m Members) {
	if m.Record.Scheduled {
		return // The status is the scheduler's.
	}
	s := batchv1.CronJobStatus{LastScheduleTime: hub.Status.LastScheduleTime}
	counted := m.countedNames()
	neverSucceeded := false
	for _, p := range parts {
		status := p.copy.Status
		s.Active = append(s.Active, status.Active...)
		if s.LastScheduleTime == nil || s.LastScheduleTime.Before(status.LastScheduleTime) {
			s.LastScheduleTime = status.LastScheduleTime
		}
		switch {
		case !slices.Contains(counted, p.member):
		case status.LastSuccessfulTime == nil:
			neverSucceeded = neverSucceeded || status.LastScheduleTime != nil
		case s.LastSuccessfulTime == nil || status.LastSuccessfulTime.Before(s.LastSuccessfulTime):
			s.LastSuccessfulTime = status.LastSuccessfulTime
		}
	}
	if neverSucceeded {
		s.LastSuccessfulTime = nil
	}
	hub.Status = s
}
