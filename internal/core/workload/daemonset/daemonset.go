// Package daemonset keeps one pod of each DaemonSet on every node that fits it.
package daemonset

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/internal/dependents"
	"github.com/flyball-io/flyball/internal/core/workload/internal/history"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// Controller serves DaemonSets.
var Controller = loop.Controller{
	Name: "daemonset-controller", Aliases: []string{"daemonset"}, Account: "daemon-set-controller", Queue: "daemonset",
	Summary: "Keeps a pod of each DaemonSet on every node that fits it",
	Skip:    loop.Skip{Kind: kind.DaemonSet},
	Family:  loop.Core, Partition: loop.ByNamespace, Events: true,
	Watches: []loop.Watch{
		loop.On(kind.DaemonSet, (*controller).setChanged),
		loop.On(kind.Pod, (*controller).podChanged),
		loop.On(kind.ControllerRevision, (*controller).revisionChanged),
		loop.On(kind.Node, (*controller).nodeChanged),
	},
	Rights: []rbac.Right{
		rbac.May(kind.DaemonSet, rbac.Get),
		rbac.May(kind.DaemonSet, rbac.Update).Sub("status"),
		rbac.May(kind.DaemonSet, rbac.Update).Sub("finalizers"),
		rbac.May(kind.Pod, rbac.Create, rbac.Patch, rbac.Delete),
		history.Rights,
	},
	New: func(env *loop.Env) (loop.Syncer, error) { return newController(env), nil },
}

func newController(env *loop.Env) *controller {
	return &controller{
		env: env, history: history.NewKeeper(env, history.DaemonSet),
		sets: loop.Cached(env, kind.DaemonSet), pods: loop.Cached(env, kind.Pod), nodes: loop.Cached(env, kind.Node),
		setAPI: client.Updating(env.Client, kind.DaemonSet), podAPI: client.For(env.Client, kind.Pod),
	}
}

type controller struct {
	env          *loop.Env
	history      history.Keeper
	sets         cache.View[*appsv1.DaemonSet]
	pods         cache.View[*corev1.Pod]
	nodes        cache.View[*corev1.Node]
	setAPI       client.Updater[*appsv1.DaemonSet]
	podAPI       client.Objects[*corev1.Pod]
	selectors    kit.SelectorIndex
	statuses     reconcile.Pacer
	replacements reconcile.Memory[loop.Key, replacements]
	// projects is nil except on OpenShift.
	projects *projects
}

func (c *controller) setChanged(change loop.Change[*appsv1.DaemonSet]) {
	dependents.OwnerChanged(change, &c.selectors, func(ds *appsv1.DaemonSet) *metav1.LabelSelector { return ds.Spec.Selector })
}

func (c *controller) podChanged(change loop.Change[*corev1.Pod]) {
	if dependents.PodMatters(change) {
		dependents.Changed(change, kind.DaemonSet, &c.selectors)
	}
}

func (c *controller) revisionChanged(change loop.Change[*appsv1.ControllerRevision]) {
	dependents.Changed(change, kind.DaemonSet, &c.selectors)
}

// nodeChanged wakes the sets whose fit to the node has changed. A heartbeat returns before looking at any set.
func (c *controller) nodeChanged(change loop.Change[*corev1.Node]) {
	updated := !change.Added() && !change.Deleted()
	if change.Replay || (updated && sameLabelsAndTaints(change.Old, change.New)) {
		return
	}
	for _, ds := range c.sets.All() {
		allowed, _ := c.allowedNodes(ds.Namespace)
		p := placementOf(ds, allowed)
		if !updated || p.fit(change.Old) != p.fit(change.New) {
			change.Wake(loop.KeyOf(ds))
		}
	}
}

func sameLabelsAndTaints(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value })
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	ds, ok := c.sets.Get(key.Namespace, key.Name)
	if !ok {
		c.replacements.Delete(key)
		return nil
	}
	allowed, known := c.allowedNodes(ds.Namespace)
	if !known {
		return nil // The namespace's arrival wakes the set.
	}
	selector, err := dependents.Selector(ds.Spec.Selector)
	if err != nil {
		return err
	}
	owner := dependents.Owner{Object: ds, Kind: kind.DaemonSet, Selector: selector, Recheck: kit.Recheck(ds, c.setAPI.Get)}
	pods, err := dependents.Adopter(owner, c.podAPI).Claim(ctx, c.pods.Claimable(ds, selector))
	if err != nil {
		return dependents.IgnoreOwnerGone(err)
	}
	h, err := c.history.Sync(ctx, owner, &ds.Spec.Template, "", ds.Status.CollisionCount)
	if err != nil {
		return dependents.IgnoreOwnerGone(err)
	}
	used, surplus := splitHistory(ds, h.Older, pods)
	hashes := []string{revisionHash(h.Latest)}
	for _, revision := range kit.Filter(used, h.Holds) {
		hashes = append(hashes, revisionHash(revision))
	}

	state := newSetState(ds, placementOf(ds, allowed), c.nodes.All(), pods, hashes, time.Now())
	changed, failure := c.apply(ctx, ds, decide(state), hashes[0])
	if reconcile.Interrupted(ctx, failure) {
		return failure
	}
	// The pods that this sync created or deleted will wake the set, and change its status again.
	superseded := changed > 0 && changed < maxPerSync && failure == nil
	statusErr := c.writeStatus(ctx, state, h.Collisions, superseded)
	if superseded || ds.DeletionTimestamp != nil {
		return errors.Join(failure, statusErr)
	}
	return errors.Join(failure, statusErr, c.history.Delete(ctx, surplus))
}

// apply returns how many pods it created or deleted.
func (c *controller) apply(ctx context.Context, ds *appsv1.DaemonSet, p plan, hash string) (int, error) {
	control := kit.PodControl(c.podAPI.Writer(), c.env)
	created, createErr := kit.SlowStart(len(p.Create), func(i int) error {
		_, err := control.Create(ctx, ds, newPod(ds, hash, p.Create[i]))
		return err
	})
	toDelete := append(p.Delete, c.pastBackoff(ds, p.Finished, maxPerSync-len(p.Delete))...)
	deleted, deleteErr := kit.Each(len(toDelete), func(i int) error { return control.Delete(ctx, ds, toDelete[i]) })
	if created+deleted > 0 {
		loop.Log(ctx).Info("placed pods", "created", created, "deleted", deleted)
	}
	return created + deleted, cmp.Or(createErr, deleteErr)
}

func (c *controller) writeStatus(ctx context.Context, state setState, collisions int32, superseded bool) error {
	key := loop.KeyOf(state.ds)
	status, wait := report(state, collisions)
	if wait > 0 {
		c.env.WakeAfter(key, wait)
	}
	if equality.Semantic.DeepEqual(state.ds.Status, status) {
		return nil
	}
	changed := *state.ds
	changed.Status = status
	return c.statuses.WriteStatus(c.env, key, urgency(state.ds.Status, status, superseded), func() error {
		_, err := c.setAPI.UpdateStatus(ctx, &changed)
		return err
	})
}
