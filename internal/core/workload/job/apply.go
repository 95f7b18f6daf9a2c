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
	created, scaleErr := c.scale(ctx, control, job, p)
	p.Status.Active += int32(created)
	if !equality.Semantic.DeepEqual(job.Status, p.Status) {
		updated := *job
		updated.Status = p.Status
		_, err := c.jobAPI.UpdateStatus(ctx, &updated)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return errors.Join(scaleErr, fmt.Errorf("update status: %w", err))
		}
		c.recordEvents(ctx, job, &updated)
		countStatus(job, &updated)
	}
	_, releaseErr := kit.Each(len(p.Release), func(i int) error {
		err := c.release(ctx, p.Release[i])
		if action := matchPolicy(job, p.Release[i]).action; err == nil && action != "" {
			handledFailures.WithLabelValues(string(action)).Inc()
		}
		return err
	})
	if releaseErr != nil {
		return errors.Join(scaleErr, releaseErr)
	}
	_, stopErr := kit.Each(len(p.Stop), func(i int) error { return control.Delete(ctx, job, p.Stop[i]) })
	return errors.Join(scaleErr, stopErr)
}

// scale creates and deletes pods to meet the Job's parallelism, and returns how many it created.
func (c *controller) scale(ctx context.Context, control kit.Control[*corev1.Pod], job *batchv1.Job, p plan) (int, error) {
	created, createErr := kit.SlowStart(len(p.Create), func(i int) error {
		_, err := control.Create(ctx, job, newPod(job, p.Create[i]))
		countCreation(job, p.Status, err)
		return err
	})
	if reconcile.NamespaceTerminating(createErr) {
		createErr = nil
	}
	_, trackErr := kit.Each(len(p.Track), func(i int) error {
		_, err := c.podAPI.Edit(ctx, p.Track[i], track)
		return client.IgnoreGone(err)
	})
	deleted, deleteErr := kit.Each(len(p.Surplus), func(i int) error {
		// Edit fails if the pod has changed: it may have ended since, and then it has to be counted.
		if _, err := c.podAPI.Edit(ctx, p.Surplus[i], untrack); err != nil {
			return client.IgnoreGone(err)
		}
		return control.Delete(ctx, job, p.Surplus[i])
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

// recordEvents records the Events for a status that has been stored.
func (c *controller) recordEvents(ctx context.Context, old, job *batchv1.Job) {
	was := reconcile.ConditionTrue(old.Status.Conditions, batchv1.JobSuspended)
	is := reconcile.ConditionTrue(job.Status.Conditions, batchv1.JobSuspended)
	if is && !was {
		c.env.Event(job, corev1.EventTypeNormal, "Suspended", suspendedMessage)
	} else if was && !is {
		c.env.Event(job, corev1.EventTypeNormal, "Resumed", resumedMessage)
	}
	ending := jobstate.Ending(job)
	if ending == nil {
		return
	}
	loop.Log(ctx).Info("finished", "condition", ending.Type, "reason", ending.Reason)
	if ending.Type == batchv1.JobComplete {
		c.env.Event(job, corev1.EventTypeNormal, "Completed", "The Job has succeeded, and all its pods have stopped")
	} else {
		c.env.Event(job, corev1.EventTypeWarning, ending.Reason, ending.Message)
	}
}
