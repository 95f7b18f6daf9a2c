// Package deployment rolls Deployments out, by creating and scaling their ReplicaSets.
package deployment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/workload/internal/dependents"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// Controller hasTemplateOf Deployments.
var Controller = loop.Controller{
	Name: "deployment-controller", Aliases: []string{"deployment"}, Account: "deployment-controller", Queue: "deployment",
	Summary: "Rolls each Deployment out through its ReplicaSets",
	Skip:    loop.Skip{Kind: kind.Deployment},
	Family:  loop.Core, Partition: loop.ByNamespace, Events: true,
	Watches: []loop.Watch{
		loop.On(kind.Deployment, (*controller).deploymentChanged),
		loop.On(kind.ReplicaSet, (*controller).setChanged),
		loop.On(kind.Pod, (*controller).podChanged),
	},
	Rights: []rbac.Right{
		rbac.May(kind.Deployment, rbac.Get),
		rbac.May(kind.Deployment, rbac.Update).Sub("status"),
		rbac.May(kind.Deployment, rbac.Update).Sub("finalizers"),
		rbac.May(kind.ReplicaSet, rbac.Create, rbac.Update, rbac.Patch, rbac.Delete),
	},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{
			env: env, deployments: loop.Cached(env, kind.Deployment), sets: loop.Cached(env, kind.ReplicaSet), pods: loop.Cached(env, kind.Pod),
			deploymentAPI: client.Updating(env.Client, kind.Deployment), setAPI: client.Updating(env.Client, kind.ReplicaSet),
		}, nil
	},
}

type controller struct {
	env           *loop.Env
	deployments   cache.View[*appsv1.Deployment]
	sets          cache.View[*appsv1.ReplicaSet]
	pods          cache.View[*corev1.Pod]
	deploymentAPI client.Updater[*appsv1.Deployment]
	setAPI        client.Updater[*appsv1.ReplicaSet]
	selectors     kit.SelectorIndex
	statuses      reconcile.Pacer
}

func (c *controller) deploymentChanged(change loop.Change[*appsv1.Deployment]) {
	dependents.OwnerChanged(change, &c.selectors, func(d *appsv1.Deployment) *metav1.LabelSelector { return d.Spec.Selector })
}

func (c *controller) setChanged(change loop.Change[*appsv1.ReplicaSet]) {
	dependents.Changed(change, kind.Deployment, &c.selectors)
}

// podChanged wakes a Deployment that may be waiting, under the strategy Recreate, for the pod to end.
func (c *controller) podChanged(change loop.Change[*corev1.Pod]) {
	leftItsSet := change.Deleted() || kit.PodFinished(change.New) || metav1.GetControllerOfNoCopy(change.New) == nil
	if change.Added() || !leftItsSet {
		return
	}
	rs, ok := kit.FindOwner(change.Old, kind.ReplicaSet.Source().GroupVersionKind().GroupKind(), c.sets.Get)
	if !ok {
		return
	}
	d, ok := kit.FindOwner(rs, kind.Deployment.Source().GroupVersionKind().GroupKind(), c.deployments.Get)
	if ok && d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		change.Wake(loop.KeyOf(d))
	}
}

func (c *controller) hasPods(rs *appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(c.pods.ControlledBy(rs), func(pod *corev1.Pod) bool { return !kit.PodFinished(pod) })
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	d, ok := c.deployments.Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	selector, err := dependents.Selector(d.Spec.Selector)
	if err != nil {
		return err
	}
	owner := dependents.Owner{Object: d, Kind: kind.Deployment, Selector: selector, Recheck: kit.Recheck(d, c.deploymentAPI.Get)}
	sets, err := dependents.Adopter(owner, c.setAPI.Objects).Claim(ctx, c.sets.Claimable(d, selector))
	if err != nil {
		return dependents.IgnoreOwnerGone(err)
	}

	r := newRollout(d, sets)
	p := decide(r, c.hasPods)
	if len(p.Writes) > 0 && p.Writes[0].From == nil {
		return c.create(ctx, r, p.Writes[0].To)
	}
	changed, err := c.update(ctx, d, p.Writes)
	if interrupted(ctx, err) {
		return err
	}
	// The change to a set will wake the Deployment, and change its status again.
	superseded := changed || apierrors.IsConflict(err)
	if superseded && slices.ContainsFunc(p.Writes, write.renumbers) {
		// r still has the set's old revision, which must not reach the Deployment's annotation.
		return err
	}
	return errors.Join(err, c.writeStatus(ctx, r, "", superseded), c.prune(ctx, p.Prune))
}

// interrupted reports whether the error says nothing about the Deployment.
func interrupted(ctx context.Context, err error) bool {
	return reconcile.Interrupted(ctx, err) || reconcile.NamespaceTerminating(err)
}

func (c *controller) create(ctx context.Context, r rollout, rs *appsv1.ReplicaSet) error {
	_, err := c.setAPI.Create(ctx, rs)
	switch {
	case err == nil:
		c.scaled(ctx, r.d, rs, 0)
		return nil
	case apierrors.IsAlreadyExists(err) && c.collides(r.d, rs.Name):
		changed := *r.d
		changed.Status.CollisionCount = new(ptr.Deref(r.d.Status.CollisionCount, 0) + 1)
		_, err = c.deploymentAPI.UpdateStatus(ctx, &changed)
		return err
	case apierrors.IsAlreadyExists(err) || interrupted(ctx, err):
		return err
	}
	refusal := fmt.Sprintf("The ReplicaSet %q for the current template cannot be created: %v", rs.Name, err)
	c.env.Event(r.d, corev1.EventTypeWarning, reasonCreateError, refusal)
	return errors.Join(fmt.Errorf("create replica set %s: %w", rs.Name, err), c.writeStatus(ctx, r, refusal, false))
}

// collides reports whether the name is known to be taken by a set that the next sync would not find to be the latest.
func (c *controller) collides(d *appsv1.Deployment, name string) bool {
	rs, ok := c.sets.Get(d.Namespace, name)
	if !ok {
		return false
	}
	selector, _ := dependents.Selector(d.Spec.Selector) // The sync has checked it.
	adoptable := metav1.GetControllerOfNoCopy(rs) == nil && rs.DeletionTimestamp == nil
	claimable := metav1.IsControlledBy(rs, d) || adoptable
	return !claimable || !selector.Matches(labels.Set(rs.Labels)) || !hasTemplateOf(rs, d)
}

// update reports whether all the writes were made and any took effect, which admission can prevent.
func (c *controller) update(ctx context.Context, d *appsv1.Deployment, writes []write) (changed bool, _ error) {
	for _, w := range writes {
		stored, err := c.setAPI.Update(ctx, w.To)
		if err != nil {
			return false, fmt.Errorf("update replica set %s: %w", w.To.Name, err)
		}
		changed = changed || stored.ResourceVersion != w.From.ResourceVersion
		c.scaled(ctx, d, stored, size(w.From))
	}
	return changed, nil
}

func (c *controller) scaled(ctx context.Context, d *appsv1.Deployment, rs *appsv1.ReplicaSet, from int64) {
	to := size(rs)
	if to == from {
		return
	}
	direction := "up"
	if to < from {
		direction = "down"
	}
	c.env.Eventf(d, corev1.EventTypeNormal, "ScalingReplicaSet", "Scaled %s replica set %s from %d to %d", direction, rs.Name, from, to)
	loop.Log(ctx).Info("scaled replica set", "set", rs.Name, "from", from, "to", to)
}

func (c *controller) prune(ctx context.Context, sets []*appsv1.ReplicaSet) error {
	for _, rs := range sets {
		if err := c.setAPI.Delete(ctx, rs, client.IfUnchanged); client.IgnoreGone(err) != nil {
			return fmt.Errorf("delete replica set %s: %w", rs.Name, err)
		}
		loop.Log(ctx).Info("deleted replica set past the history limit", "set", rs.Name)
	}
	return nil
}

// writeStatus also writes the revision annotation, which a status update takes without raising the generation.
func (c *controller) writeStatus(ctx context.Context, r rollout, refusal string, superseded bool) error {
	key := loop.KeyOf(r.d)
	status, wait := report(r, refusal, time.Now())
	if wait > 0 {
		c.env.WakeAfter(key, wait)
	}
	if !r.hasNewRevision() && sameStatus(r.d.Status, status) {
		return nil
	}
	changed := *r.d
	changed.Status = status
	if r.hasNewRevision() {
		changed.Annotations = labels.Merge(r.d.Annotations, labels.Set{revisionAnnotation: r.revision()})
	}
	return c.statuses.WriteStatus(c.env, key, urgency(r, status, superseded), func() error {
		_, err := c.deploymentAPI.UpdateStatus(ctx, &changed)
		return err
	})
}
