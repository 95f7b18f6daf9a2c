package statefulset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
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

// apply returns how many pods it created or deleted. current is the revision that state.current names.
func (c *controller) apply(ctx context.Context, state setState, p plan, current *appsv1.ControllerRevision) (int, error) {
	recheck := sync.OnceValue(func() error { return kit.Recheck(state.set, c.setAPI.Get)(ctx) })
	repairFailed := map[int]bool{}
	var repairErr error
	for _, ordinal := range state.descending() {
		if state.wanted(ordinal) || p.Shrinking {
			err := c.repairPod(ctx, state, ordinal, recheck)
			repairFailed[ordinal] = err != nil
			repairErr = cmp.Or(repairErr, err)
		}
	}
	if errors.Is(repairErr, kit.ErrOwnerGone) {
		return 0, repairErr
	}

	var created atomic.Int32
	_, createErr := kit.SlowStart(len(p.Create), func(i int) error {
		name := podName(state.set, p.Create[i])
		if claim := c.awaitedClaim(state.set, name); claim != nil {
			loop.Log(ctx).Debug("pod waits for its old claim to go", "pod", name, "claim", claim.Name)
			return nil
		}
		err := c.createPod(ctx, state, p.Create[i], current)
		if err == nil {
			created.Add(1)
		}
		return err
	})
	// A pod goes only once its claims have the right owners.
	toDelete := kit.Filter(p.Delete, func(ordinal int) bool { return !repairFailed[ordinal] })
	deleted, deleteErr := kit.Each(len(toDelete), func(i int) error { return c.deletePod(ctx, state.set, state.pods[toDelete[i]]) })
	return int(created.Load()) + deleted, cmp.Or(repairErr, createErr, deleteErr)
}

// repairPod restores an existing pod's identity labels and looks after its claims.
func (c *controller) repairPod(ctx context.Context, state setState, ordinal int, recheck func() error) error {
	pod := state.pods[ordinal]
	if state.wanted(ordinal) && pod.DeletionTimestamp == nil && pod.Labels[appsv1.StatefulSetPodNameLabel] != pod.Name {
		_, err := c.podAPI.Merge(ctx, pod, func(pod *corev1.Pod) { pod.Labels = labels.Merge(pod.Labels, identity(state.set, ordinal)) })
		if err := c.record(ctx, state.set, update, "the labels of pod "+pod.Name, err); err != nil {
			return err
		}
	}
	return c.repairClaims(ctx, state.set, pod, !state.wanted(ordinal), recheck)
}

func (c *controller) createPod(ctx context.Context, state setState, ordinal int, current *appsv1.ControllerRevision) error {
	revision := state.revisionFor(ordinal)
	name := podName(state.set, ordinal)
	template := &state.set.Spec.Template
	if revision != state.update {
		var err error
		template, err = history.Template(current)
		if err != nil {
			return c.record(ctx, state.set, create, "the pod "+name, err)
		}
	}
	if err := c.createClaims(ctx, state.set, name); err != nil {
		return err
	}
	_, err := c.podAPI.Create(ctx, newPod(state.set, ordinal, template, revision))
	return c.record(ctx, state.set, create, "the pod "+name, err)
}

func (c *controller) deletePod(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	err := c.podAPI.Delete(ctx, pod)
	return client.IgnoreGone(c.record(ctx, set, remove, "the pod "+pod.Name, err))
}

// verb is a sort of write, as the reasons of Events spell it.
type verb string

const (
	create verb = "Create"
	update verb = "Update"
	remove verb = "Delete"
)

// record reports the outcome of a write in an Event on the set, and returns its error with what was attempted.
func (c *controller) record(ctx context.Context, set *appsv1.StatefulSet, v verb, object string, err error) error {
	if err == nil {
		c.env.Eventf(set, corev1.EventTypeNormal, "Successful"+string(v), "%sd %s", v, object)
		loop.Log(ctx).Info("changed a dependent", "action", v, "dependent", object)
		return nil
	}
	err = fmt.Errorf("%s %s: %w", strings.ToLower(string(v)), object, err)
	if reconcile.Noteworthy(ctx, err) {
		c.env.Eventf(set, corev1.EventTypeWarning, "Failed"+string(v), "Cannot %v", err)
	}
	return err
}
