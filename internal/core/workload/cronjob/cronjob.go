// Package cronjob starts Jobs on a schedule.
package cronjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/internal/jobstate"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// Controller serves CronJobs.
var Controller = loop.Controller{
	Name: "cronjob-controller", Aliases: []string{"cronjob"}, Account: "cronjob-controller", Queue: "cronjob",
	Summary: "Starts the Jobs of each CronJob on its schedule",
	Skip:    loop.Skip{Kind: kind.CronJob},
	Family:  loop.Core, Partition: loop.ByNamespace, Events: true, Timers: true,
	Watches: []loop.Watch{loop.Self(kind.CronJob), loop.On(kind.Job, (*controller).jobChanged), loop.FreedQuota},
	Rights: []rbac.Right{
		rbac.May(kind.CronJob, rbac.Update).Sub("status"),
		rbac.May(kind.CronJob, rbac.Update).Sub("finalizers"),
		rbac.May(kind.Job, rbac.Get, rbac.Create, rbac.Delete),
	},
	New: Runs{}.New,
}

// Runs adapts the controller to Jobs that run in another cluster. The zero value changes nothing.
type Runs struct {
	// Mark changes a Job before it is created.
	Mark func(*batchv1.Job)
	// Stranded picks a Job that has nowhere to run yet. Later runs wait for it, so that they do not pile up and all start at once.
	Stranded func(*batchv1.Job) bool
}

// New builds an instance of the controller.
func (r Runs) New(env *loop.Env) (loop.Syncer, error) {
	return &controller{
		runs: r, env: env, cronJobs: loop.Cached(env, kind.CronJob), jobs: loop.Cached(env, kind.Job),
		cronJobAPI: client.Updating(env.Client, kind.CronJob), jobAPI: client.For(env.Client, kind.Job),
	}, nil
}

// adapt changes the run that a plan is to start.
func (r Runs) adapt(p *plan, jobs []*batchv1.Job) {
	if p.Create == nil || r.Mark == nil {
		return
	}
	i := slices.IndexFunc(jobs, func(job *batchv1.Job) bool { return jobstate.Ending(job) == nil && r.Stranded(job) })
	if i >= 0 && len(p.Replace) == 0 {
		p.warn("JobNotPlaced", "The run for %s waits for Job %s, which has nowhere to run", p.Due.Format(time.RFC3339), jobs[i].Name)
		p.Create = nil
		return
	}
	r.Mark(p.Create)
}

var skew = metrics.New.NewHistogram(prometheus.HistogramOpts{
	Name: "cronjob_controller_job_creation_skew_duration_seconds", Help: "Time from when a run was due until its Job was created.",
	Buckets: prometheus.ExponentialBuckets(1, 2, 10),
})

type controller struct {
	runs       Runs
	env        *loop.Env
	cronJobs   cache.View[*batchv1.CronJob]
	jobs       cache.View[*batchv1.Job]
	cronJobAPI client.Updater[*batchv1.CronJob]
	jobAPI     client.Objects[*batchv1.Job]

	lastSyncs reconcile.Memory[loop.Key, lastSync]
}

// lastSync is what a CronJob's sync leaves for the next.
type lastSync struct {
	cronJob *batchv1.CronJob
	// unrecorded is as in past.
	unrecorded *metav1.Time
}

// byActiveJob finds the CronJob that lists a Job, which it may no longer control.
var byActiveJob = &cache.Index[*batchv1.CronJob]{Values: func(cj *batchv1.CronJob) (keys []string) {
	for _, ref := range cj.Status.Active {
		keys = append(keys, loop.Key{Namespace: cj.Namespace, Name: ref.Name}.String())
	}
	return keys
}}

func (c *controller) jobChanged(change loop.Change[*batchv1.Job]) {
	matters := change.Added() || change.Deleted() || endedOrChangedOwner(change.Old, change.New)
	if change.Replay || !matters {
		return
	}
	for _, job := range change.Both() {
		if key, ok := loop.OwnerKey(job, kind.CronJob); ok {
			change.Wake(key)
		}
		for _, cj := range c.cronJobs.By(byActiveJob, loop.KeyOf(job).String()) {
			change.Wake(loop.KeyOf(cj))
		}
	}
}

func endedOrChangedOwner(old, job *batchv1.Job) bool {
	return old.UID != job.UID || (jobstate.Ending(old) == nil) != (jobstate.Ending(job) == nil) ||
		!equality.Semantic.DeepEqual(old.OwnerReferences, job.OwnerReferences)
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	cj, ok := c.cronJobs.Get(key.Namespace, key.Name)
	if !ok {
		c.lastSyncs.Delete(key)
		c.env.Timers.Set(key.String(), nil)
		return nil
	}
	known := c.recall(key, cj)
	jobs, err := c.jobsOf(ctx, cj)
	if err != nil {
		return err
	}
	p := decide(cj, jobs, known, time.Now())
	c.runs.adapt(&p, jobs)
	if p.Wait > 0 {
		c.env.WakeAfter(key, p.Wait)
	}
	for _, e := range p.Events {
		c.env.EventOnce(ctx, cj, e.eventType, e.reason, e.message)
	}
	return c.apply(ctx, cj, p)
}

// recall compares the CronJob with what the last sync saw. The time of an edit is stored, so that the next holder
// does not make up a run for it either.
func (c *controller) recall(key loop.Key, cj *batchv1.CronJob) past {
	last := c.lastSyncs.Get(key)
	if last.cronJob != nil && last.cronJob.UID != cj.UID {
		last = lastSync{}
	}
	c.lastSyncs.Set(key, lastSync{cj, last.unrecorded})
	// A schedule goes by the wall clock, so the monotonic readings are dropped.
	edit := lastEdit(last.cronJob, cj, c.env.Timers.Get(key.String(), string(cj.UID)).Round(0), time.Now().Round(0))
	timers := map[string]time.Time{}
	if !edit.IsZero() {
		timers[string(cj.UID)] = edit
	}
	c.env.Timers.Set(key.String(), timers)
	return past{edit, last.unrecorded}
}

// jobsOf returns the Jobs that the CronJob controls or lists as active. Only the server can say that one of those is gone.
// A Job that has been made again under a listed name, as from a backup, is still that run.
func (c *controller) jobsOf(ctx context.Context, cj *batchv1.CronJob) ([]*batchv1.Job, error) {
	jobs := c.jobs.ControlledBy(cj)
	for _, ref := range cj.Status.Active {
		if ref.Name == "" || slices.ContainsFunc(jobs, func(job *batchv1.Job) bool { return job.UID == ref.UID }) {
			continue
		}
		job, cached := c.jobs.Get(cj.Namespace, ref.Name)
		if !cached || job.UID != ref.UID {
			var err error
			job, err = c.jobAPI.Get(ctx, cj.Namespace, ref.Name)
			if client.IgnoreGone(err) != nil {
				return nil, fmt.Errorf("look for active Job %s: %w", ref.Name, err)
			}
		}
		if job != nil {
			jobs = slices.DeleteFunc(jobs, func(other *batchv1.Job) bool { return other.Name == ref.Name })
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b *batchv1.Job) int { return cmp.Compare(a.Name, b.Name) })
	return jobs, nil
}

func (c *controller) apply(ctx context.Context, cj *batchv1.CronJob, p plan) error {
	if err := c.deleteJobs(ctx, cj, p.Replace); err != nil {
		return err
	}
	var createErr error
	if p.Create != nil {
		createErr = c.start(ctx, cj, &p)
	}
	if !equality.Semantic.DeepEqual(cj.Status, p.Status) {
		updated := *cj
		updated.Status = p.Status
		if _, err := c.cronJobAPI.UpdateStatus(ctx, &updated); err != nil {
			c.lastSyncs.Set(loop.KeyOf(cj), lastSync{cj, newlyRecorded(cj, p.Status)})
			return errors.Join(createErr, client.IgnoreGone(fmt.Errorf("update status: %w", err)))
		}
	}
	c.lastSyncs.Set(loop.KeyOf(cj), lastSync{cronJob: cj})
	return errors.Join(createErr, c.deleteJobs(ctx, cj, p.Prune))
}

// newlyRecorded returns the time of the last run in the status, unless the CronJob has that already.
func newlyRecorded(cj *batchv1.CronJob, status batchv1.CronJobStatus) *metav1.Time {
	if later(status.LastScheduleTime, cj.Status.LastScheduleTime) {
		return status.LastScheduleTime
	}
	return nil
}

// start creates the plan's Job, and enters it in the plan's status.
func (c *controller) start(ctx context.Context, cj *batchv1.CronJob, p *plan) error {
	job, err := c.jobAPI.Create(ctx, p.Create)
	switch {
	case reconcile.NamespaceTerminating(err):
		return nil
	case apierrors.IsAlreadyExists(err):
		return c.acceptExisting(ctx, cj, p)
	case err != nil:
		if reconcile.Noteworthy(ctx, err) {
			c.env.Eventf(cj, corev1.EventTypeWarning, kit.FailedCreate, "Cannot create Job %s: %v", p.Create.Name, err)
		}
		return fmt.Errorf("create Job %s: %w", p.Create.Name, err)
	}
	p.Status.Active = append(p.Status.Active, kind.Reference(job))
	p.Status.LastScheduleTime = &metav1.Time{Time: p.Due}
	skew.Observe(time.Since(p.Due).Seconds())
	c.env.Eventf(cj, corev1.EventTypeNormal, kit.SuccessfulCreate, "Created job %s", job.Name)
	loop.Log(ctx).Info("started a run", "job", job.Name, "due", p.Due)
	return nil
}

// acceptExisting takes the Job that has the run's name for that run, whoever made it. Trying again would repeat
// the run as soon as that Job was deleted.
func (c *controller) acceptExisting(ctx context.Context, cj *batchv1.CronJob, p *plan) error {
	job, err := c.jobAPI.Get(ctx, cj.Namespace, p.Create.Name)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return fmt.Errorf("read Job %s, which exists already: %w", p.Create.Name, err)
	case !metav1.IsControlledBy(job, cj):
		c.env.Eventf(cj, corev1.EventTypeWarning, kit.FailedCreate, "Job %s exists and is not this CronJob's, so that run is left out", job.Name)
	case jobstate.Ending(job) == nil:
		p.Status.Active = append(p.Status.Active, kind.Reference(job))
	}
	p.Status.LastScheduleTime = &metav1.Time{Time: p.Due}
	return nil
}

func (c *controller) deleteJobs(ctx context.Context, cj *batchv1.CronJob, jobs []*batchv1.Job) error {
	_, err := kit.Each(len(jobs), func(i int) error {
		// The default policy for Jobs would leave their pods behind.
		err := c.jobAPI.Delete(ctx, jobs[i], client.Propagation(metav1.DeletePropagationBackground))
		switch {
		case err == nil:
			c.env.Eventf(cj, corev1.EventTypeNormal, kit.SuccessfulDelete, "Deleted Job %s, and with it its pods", jobs[i].Name)
			loop.Log(ctx).Info("deleted a run", "job", jobs[i].Name)
			return nil
		case apierrors.IsNotFound(err):
			return nil
		case reconcile.Noteworthy(ctx, err):
			c.env.Eventf(cj, corev1.EventTypeWarning, kit.FailedDelete, "Cannot delete Job %s: %v", jobs[i].Name, err)
		}
		return fmt.Errorf("delete Job %s: %w", jobs[i].Name, err)
	})
	return err
}
