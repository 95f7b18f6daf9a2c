// Package jobttl deletes finished Jobs whose time to live has run out.
package jobttl

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/internal/jobstate"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Controller serves spec.ttlSecondsAfterFinished.
var Controller = loop.Controller{
	Name: "ttl-after-finished-controller", Aliases: []string{"ttl-after-finished"}, Account: "ttl-after-finished-controller", Queue: "ttl_jobs_to_delete",
	Summary: "Deletes finished Jobs whose time to live has run out",
	Family:  loop.Core, Partition: loop.ByNamespace,
	Watches: []loop.Watch{loop.On(kind.Job, (*controller).jobChanged)},
	Rights:  []rbac.Right{rbac.May(kind.Job, rbac.Delete)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{env: env, jobs: loop.Cached(env, kind.Job), api: client.For(env.Client, kind.Job)}, nil
	},
}

var lateness = metrics.New.NewHistogram(prometheus.HistogramOpts{
	Name: "ttl_after_finished_controller_job_deletion_duration_seconds", Help: "Time from a Job's expiry to its deletion.",
	Buckets: prometheus.ExponentialBuckets(0.1, 2, 14),
})

type controller struct {
	env  *loop.Env
	jobs cache.View[*batchv1.Job]
	api  client.Objects[*batchv1.Job]
}

// expiry returns when the Job is to be deleted, if ever. A Job that does not say when it ended is kept.
func expiry(job *batchv1.Job) (at time.Time, expires bool) {
	ttl := job.Spec.TTLSecondsAfterFinished
	ending := jobstate.Ending(job)
	if ttl == nil || ending == nil || ending.LastTransitionTime.IsZero() || job.DeletionTimestamp != nil {
		return time.Time{}, false
	}
	return ending.LastTransitionTime.Add(time.Duration(*ttl) * time.Second), true
}

func (c *controller) jobChanged(change loop.Change[*batchv1.Job]) {
	if _, expires := expiry(change.Object()); expires && !change.Deleted() {
		change.Wake(loop.KeyOf(change.New))
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	job, ok := c.jobs.Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	at, expires := expiry(job)
	if !expires {
		return nil
	}
	if left := time.Until(at); left > 0 {
		c.env.WakeAfter(key, left)
		return nil
	}
	// The time to live may have been raised since the cache saw this Job.
	if err := c.api.Delete(ctx, job, client.IfUnchanged, client.Propagation(metav1.DeletePropagationForeground)); err != nil {
		return client.IgnoreGone(fmt.Errorf("delete the expired Job: %w", err))
	}
	lateness.Observe(time.Since(at).Seconds())
	loop.Log(ctx).Info("deleted expired job", "ttlSeconds", *job.Spec.TTLSecondsAfterFinished)
	return nil
}
