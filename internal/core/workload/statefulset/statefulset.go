// Package statefulset keeps the numbered pods of a StatefulSet, with their claims, and updates them in order.
package statefulset

import (
	"context"
	"errors"
	"slices"
	"strconv"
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

// replaceStuckAnnotation on a set, "true" or "false", outranks Options.ReplaceStuckPods.
const replaceStuckAnnotation = "flyball.io/replace-stuck-pods"

// Options tune the controller.
type Options struct {
	// ReplaceStuckPods deletes a pod that never became ready once its revision is superseded, where a
	// rolling update would otherwise wait for it for ever.
	ReplaceStuckPods bool
}

// Controller serves StatefulSets.
func Controller(options Options) loop.Controller {
	return loop.Controller{
		Name: "statefulset-controller", Aliases: []string{"statefulset"}, Account: "statefulset-controller", Queue: "statefulset",
		Summary: "Keeps the numbered pods and the claims of each StatefulSet",
		Skip:    loop.Skip{Kind: kind.StatefulSet},
		Family:  loop.Core, Partition: loop.ByNamespace, Events: true,
		Watches: []loop.Watch{
			loop.On(kind.StatefulSet, (*controller).setChanged),
			loop.On(kind.Pod, (*controller).podChanged),
			loop.On(kind.ControllerRevision, (*controller).revisionChanged),
			loop.On(kind.PersistentVolumeClaim, (*controller).claimChanged),
		},
		Rights: []rbac.Right{
			rbac.May(kind.StatefulSet, rbac.Get),
			rbac.May(kind.StatefulSet, rbac.Update).Sub("status"),
			rbac.May(kind.StatefulSet, rbac.Update).Sub("finalizers"),
			rbac.May(kind.Pod, rbac.Create, rbac.Patch, rbac.Delete),
			rbac.May(kind.Pod, rbac.Update).Sub("finalizers"),
			// It deletes no claim, but admission may demand that right of whoever changes a claim's owners.
			rbac.May(kind.PersistentVolumeClaim, rbac.Create, rbac.Update, rbac.Delete),
			history.Rights,
		},
		New: func(env *loop.Env) (loop.Syncer, error) {
			return &controller{
				Options: options, env: env, history: history.NewKeeper(env, history.StatefulSet),
				sets: loop.Cached(env, kind.StatefulSet), pods: loop.Cached(env, kind.Pod), claims: loop.Cached(env, kind.PersistentVolumeClaim),
				setAPI: client.Updating(env.Client, kind.StatefulSet), podAPI: client.For(env.Client, kind.Pod),
				claimAPI: client.Updating(env.Client, kind.PersistentVolumeClaim),
			}, nil
		},
	}
}

type controller struct {
	Options
	env       *loop.Env
	history   history.Keeper
	sets      cache.View[*appsv1.StatefulSet]
	pods      cache.View[*corev1.Pod]
	claims    cache.View[*corev1.PersistentVolumeClaim]
	setAPI    client.Updater[*appsv1.StatefulSet]
	podAPI    client.Objects[*corev1.Pod]
	claimAPI  client.Updater[*corev1.PersistentVolumeClaim]
	selectors kit.SelectorIndex
	statuses  reconcile.Pacer
}

func (c *controller) setChanged(change loop.Change[*appsv1.StatefulSet]) {
	dependents.OwnerChanged(change, &c.selectors, func(set *appsv1.StatefulSet) *metav1.LabelSelector { return set.Spec.Selector })
}

func (c *controller) podChanged(change loop.Change[*corev1.Pod]) {
	if dependents.PodMatters(change) {
		dependents.Changed(change, kind.StatefulSet, &c.selectors)
	}
	if !change.Deleted() {
		return
	}
	// A pod that was not the set's may have held a name that the set needs.
	if name, _, ok := splitName(change.Old.Name); ok {
		if set, ok := c.sets.Get(change.Old.Namespace, name); ok {
			change.Wake(loop.KeyOf(set))
		}
	}
}

func (c *controller) revisionChanged(change loop.Change[*appsv1.ControllerRevision]) {
	dependents.Changed(change, kind.StatefulSet, &c.selectors)
}

func (c *controller) claimChanged(change loop.Change[*corev1.PersistentVolumeClaim]) {
	if change.Replay {
		return
	}
	updated := !change.Added() && !change.Deleted() && change.Old.UID == change.New.UID
	if updated && equality.Semantic.DeepEqual(change.Old.OwnerReferences, change.New.OwnerReferences) {
		return
	}
	if stem, _, ok := splitName(change.Object().Name); ok {
		for _, set := range c.sets.By(byClaimStem, change.Object().Namespace+"/"+stem) {
			change.Wake(loop.KeyOf(set))
		}
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	set, ok := c.sets.Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	return dependents.IgnoreOwnerGone(c.sync(ctx, set))
}

func (c *controller) sync(ctx context.Context, set *appsv1.StatefulSet) error {
	selector, err := dependents.Selector(set.Spec.Selector)
	if err != nil {
		return err
	}
	owner := dependents.Owner{Object: set, Kind: kind.StatefulSet, Selector: selector, Recheck: kit.Recheck(set, c.setAPI.Get)}
	pods, err := c.claimPods(ctx, owner)
	if err != nil {
		return err
	}
	h, err := c.history.Sync(ctx, owner, &set.Spec.Template, set.Status.UpdateRevision, set.Status.CollisionCount)
	if err != nil {
		return err
	}
	current := h.Latest
	if i := slices.IndexFunc(h.Older, func(r *appsv1.ControllerRevision) bool { return r.Name == set.Status.CurrentRevision }); i >= 0 {
		current = h.Older[i]
	}

	state := newSetState(set, pods, current.Name, h.Latest.Name, time.Now())
	if set.DeletionTimestamp != nil {
		return c.writeStatus(ctx, state, h.Collisions, false)
	}
	p := decide(state, c.replacesStuck(set))
	changed, failure := c.apply(ctx, state, p, current)
	if changed > 0 && changed < maxPerSync && failure == nil {
		// The pods that this sync created or deleted will wake the set, and change its status again.
		return c.writeStatus(ctx, state, h.Collisions, true)
	}
	if reconcile.Interrupted(ctx, failure) || errors.Is(failure, kit.ErrOwnerGone) {
		return failure
	}
	return errors.Join(failure, c.writeStatus(ctx, state, h.Collisions, false), c.history.Delete(ctx, state.surplusHistory(h.Older)))
}

// claimPods takes only pods that are named for the set.
func (c *controller) claimPods(ctx context.Context, owner dependents.Owner) ([]*corev1.Pod, error) {
	adopter := dependents.Adopter(owner, c.podAPI)
	selected := adopter.Matches
	adopter.Matches = func(pod *corev1.Pod) bool {
		name, _, ok := splitName(pod.Name)
		return ok && name == owner.GetName() && selected(pod)
	}
	return adopter.Claim(ctx, c.pods.Claimable(owner, owner.Selector))
}

func (c *controller) replacesStuck(set *appsv1.StatefulSet) bool {
	value, annotated := set.Annotations[replaceStuckAnnotation]
	if !annotated {
		return c.ReplaceStuckPods
	}
	replace, err := strconv.ParseBool(value)
	if err != nil {
		c.env.Eventf(set, corev1.EventTypeWarning, "InvalidAnnotation", `annotation %s must be "true" or "false", and is taken as "false"`, replaceStuckAnnotation)
	}
	return replace
}

func (c *controller) writeStatus(ctx context.Context, state setState, collisions int32, superseded bool) error {
	key := loop.KeyOf(state.set)
	status, wait := report(state, collisions)
	if wait > 0 {
		c.env.WakeAfter(key, wait)
	}
	if equality.Semantic.DeepEqual(state.set.Status, status) {
		return nil
	}
	changed := *state.set
	changed.Status = status
	return c.statuses.WriteStatus(c.env, key, urgency(state, status, superseded), func() error {
		_, err := c.setAPI.UpdateStatus(ctx, &changed)
		return err
	})
}
