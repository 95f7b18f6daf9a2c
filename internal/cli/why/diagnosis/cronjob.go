package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

// lateness allows for a busy controller, and for a clock that is off.
const lateness = 2 * time.Minute

// CronJob judges a CronJob by whether it has missed a run, and by the last of its Jobs that has ended.
func CronJob(obj Object, jobs []Object, now time.Time, last Event) Finding {
	c := as[batchv1.CronJob](obj)
	if ptr.Deref(c.Spec.Suspend, false) {
		return found(Waiting, "is suspended").advise("set spec.suspend to false")
	}
	schedule, err := cron.ParseStandard(c.Spec.Schedule)
	zone, zoneErr := time.LoadLocation(ptr.Deref(c.Spec.TimeZone, "UTC"))
	if err := cmp.Or(err, zoneErr); err != nil {
		return found(Unknown, "its schedule cannot be read: %v", err).advise("check spec.schedule and spec.timeZone")
	}
	slack := lateness
	if c.Spec.TimeZone == nil && schedule.Next(now.UTC()).Compare(schedule.Next(now.In(time.FixedZone("", 3600)))) != 0 {
		// The schedule is in the controller's zone, which the API does not show.
		slack += 24 * time.Hour
	}
	due := schedule.Next(ptr.Deref(c.Status.LastScheduleTime, c.CreationTimestamp).In(zone))
	if due.IsZero() || now.Sub(due) < slack {
		return lastRun(c, jobs)
	}
	f := found(Waiting, "has not started the run of %s", due.UTC().Format(time.RFC3339)).withController(controllerOf(obj))
	switch {
	case c.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent && len(c.Status.Active) > 0:
		f.Leads = []Lead{{Ref: Ref{Group: batchv1.GroupName, Kind: "Job", Namespace: c.Namespace, Name: c.Status.Active[0].Name}}}
	case last.Reason == "FailedCreate":
		return refused(f, obj, last.Message)
	}
	return f
}

func lastRun(c *batchv1.CronJob, jobs []Object) Finding {
	ended := filter(jobs, func(job Object) bool { return jobStatus(job).State != Waiting })
	if len(ended) > 0 {
		last := slices.MaxFunc(ended, func(a, b Object) int { return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time) })
		// A later run that succeeded may have been deleted, while failed ones are kept.
		succeededSince := ptr.Deref(c.Status.LastSuccessfulTime, c.CreationTimestamp).After(last.GetCreationTimestamp().Time)
		if jobStatus(last).State == Failed && !succeededSince {
			f := found(Failed, "its last run failed")
			f.Leads = leadsTo(last)
			return f
		}
	}
	return found(Healthy, "no run is overdue")
}
