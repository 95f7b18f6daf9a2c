package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/core/workload/internal/jobstate"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

func (c *controller) apply(ctx context.Context, job *batchv1.Job, p plan) error {
	control := kit.PodControl(c.podAPI.Writer(), c.env)
	// A refused pod must not hold up the counting of the others.
	created, staffErr := c.staff(ctx, control, job, p)
	if p.Status.Active += int32(created); !equality.Semantic.DeepEqual(job.Status, p.Status) {
		updated := *job
		updated.Status = p.Status
		if _, err := c.jobAPI.UpdateStatus(ctx, &updated); apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return errors.Join(staffErr, fmt.Errorf("update status: %w", err))
		}
		c.announce(ctx, job, &updated)
		countStatus(job, &updated)
	}
	_, releaseErr := kit.Each(len(p.Release), func(i int) error {
		err := c.release(ctx, p.Release[i])
		if action := rule(job, p.Release[i]).action; err == nil && action != "" {
			handledFailures.WithLabelValues(string(action)).Inc()
		}
		return err
	})
	if releaseErr != nil {
		return errors.Join(staffErr, releaseErr)
	}
	_, stopErr := kit.Each(len(p.Stop), func(i int) error { return control.Delete(ctx, job, p.Stop[i]) })
	return errors.Join(staffErr, stopErr)
}

// staff returns how many pods it created.
func (c *controller) staff(ctx context.Context, control kit.Control[*corev1.Pod], job *batchv1.Job, p plan) (int, error) {
	created, createErr := kit.SlowStart(len(p.Create), func(i int) error {
		_, err := control.Create(ctx, job, newPod(job, p.Create[i]))
		countCreation(job, p.Status, err)
		return err
	})
	if reconcile.NamespaceTerminating(createErr) {
		createErr = nil
	}
	_, trackErr := kit.Each(len(p.Retrack), func(i int) error {
		_, err := c.podAPI.Edit(ctx, p.Retrack[i], track)
		return client.IgnoreGone(err)
	})
	deleted, deleteErr := kit.Each(len(p.Dismiss), func(i int) error {
		// Edit fails if the pod has changed: it may have ended since, and then it has to be counted.
		if _, err := c.podAPI.Edit(ctx, p.Dismiss[i], untrack); err != nil {
			return client.IgnoreGone(err)
		}
		return control.Delete(ctx, job, p.Dismiss[i])
	})
	if created+deleted > 0 {
		loop.Log(ctx).Info("scaled", "created", created, "deleted", deleted)
	}
	return created, cmp.Or(createErr, trackErr, deleteErr)
}

func (c *controller) release(ctx context.Context, pod *corev1.Pod) error {
	if _, err := c.podAPI.Merge(ctx, pod, untrack); client.IgnoreGone(err) != nil {
		return fmt.Errorf("remove the finalizer of pod %s: %w", pod.Name, err)
	}
	return nil
}

// announce records the Events for a status that has been stored.
func (c *controller) announce(ctx context.Context, old, job *batchv1.Job) {
	was, is := jobstate.Holding(old, batchv1.JobSuspended) != nil, jobstate.Holding(job, batchv1.JobSuspended) != nil
	if is && !was {
		c.env.Event(job, corev1.EventTypeNormal, "Suspended", "Job suspended")
	} else if was && !is {
		c.env.Event(job, corev1.EventTypeNormal, "Resumed", "Job resumed")
	}
	ending := jobstate.Ending(job)
	if ending == nil {
		return
	}
	loop.Log(ctx).Info("finished", "condition", ending.Type, "reason", ending.Reason)
	if ending.Type == batchv1.JobComplete {
		c.env.Event(job, corev1.EventTypeNormal, "Completed", "Job completed")
	} else {
		c.env.Event(job, corev1.EventTypeWarning, ending.Reason, ending.Message)
	}
}
