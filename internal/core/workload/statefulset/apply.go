package statefulset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/core/workload/internal/history"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// apply returns how many pods it created or deleted. current is the revision that m.current names.
func (c *controller) apply(ctx context.Context, m members, p plan, current *appsv1.ControllerRevision) (int, error) {
	recheck := sync.OnceValue(func() error { return kit.Recheck(m.set, c.setAPI.Get)(ctx) })
	untended := map[int]error{}
	var tendErr error
	for _, ordinal := range m.descending() {
		if m.wanted(ordinal) || p.Shrinking {
			untended[ordinal] = c.tend(ctx, m, ordinal, recheck)
			tendErr = cmp.Or(tendErr, untended[ordinal])
		}
	}
	if errors.Is(tendErr, kit.ErrOwnerGone) {
		return 0, tendErr
	}

	var created atomic.Int32
	_, createErr := kit.SlowStart(len(p.Create), func(i int) error {
		name := podName(m.set, p.Create[i])
		if claim := c.awaitedClaim(m.set, name); claim != nil {
			loop.Log(ctx).Debug("pod waits for its old claim to go", "pod", name, "claim", claim.Name)
			return nil
		}
		err := c.createPod(ctx, m, p.Create[i], current)
		if err == nil {
			created.Add(1)
		}
		return err
	})
	// A pod goes only once its claims have the right owners.
	doomed := kit.Filter(p.Delete, func(ordinal int) bool { return untended[ordinal] == nil })
	deleted, deleteErr := kit.Each(len(doomed), func(i int) error { return c.deletePod(ctx, m.set, m.pods[doomed[i]]) })
	return int(created.Load()) + deleted, cmp.Or(tendErr, createErr, deleteErr)
}

// tend restores an existing pod's identity labels and looks after its claims.
func (c *controller) tend(ctx context.Context, m members, ordinal int, recheck func() error) error {
	pod := m.pods[ordinal]
	if m.wanted(ordinal) && pod.DeletionTimestamp == nil && pod.Labels[appsv1.StatefulSetPodNameLabel] != pod.Name {
		_, err := c.podAPI.Merge(ctx, pod, func(pod *corev1.Pod) { pod.Labels = labels.Merge(pod.Labels, identity(m.set, ordinal)) })
		if err := c.record(ctx, m.set, "Update", pod.Name, err); err != nil {
			return err
		}
	}
	return c.tendClaims(ctx, m.set, pod, !m.wanted(ordinal), recheck)
}

func (c *controller) createPod(ctx context.Context, m members, ordinal int, current *appsv1.ControllerRevision) (err error) {
	name, revision, template := podName(m.set, ordinal), m.revisionFor(ordinal), &m.set.Spec.Template
	if revision != m.update {
		if template, err = history.Template(current); err != nil {
			return c.record(ctx, m.set, "Create", name, err)
		}
	}
	if err = c.createClaims(ctx, m.set, name); err == nil {
		_, err = c.podAPI.Create(ctx, newPod(m.set, ordinal, template, revision))
	}
	return c.record(ctx, m.set, "Create", name, err)
}

func (c *controller) deletePod(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	return client.IgnoreGone(c.record(ctx, set, "Delete", pod.Name, c.podAPI.Delete(ctx, pod)))
}

// record tells of a write to a pod, in the log and in an Event, and returns its error with what was attempted.
func (c *controller) record(ctx context.Context, set *appsv1.StatefulSet, verb, pod string, err error) error {
	action := fmt.Sprintf("%s Pod %s in StatefulSet %s", verb, pod, set.Name)
	if err != nil {
		c.recordFailure(ctx, set, "Failed"+verb, action, err)
		return fmt.Errorf("%s: %w", action, err)
	}
	c.env.Event(set, corev1.EventTypeNormal, "Successful"+verb, action+" successful")
	loop.Log(ctx).Info("changed pod", "action", verb, "pod", pod)
	return nil
}

// recordFailure passes over errors that only mean that the cache was behind, or that the work has been called off.
func (c *controller) recordFailure(ctx context.Context, set *appsv1.StatefulSet, reason, action string, err error) {
	if reconcile.Noteworthy(ctx, err) {
		c.env.Eventf(set, corev1.EventTypeWarning, reason, "%s failed error: %v", action, err)
	}
}
