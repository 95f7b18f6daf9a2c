// Package replicaset keeps the number of pods that a ReplicaSet or a ReplicationController asks for.
package replicaset

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/internal/dependents"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// Controller serves ReplicaSets.
var Controller = declare(replicaSets, loop.Controller{
	Name: "replicaset-controller", Aliases: []string{"replicaset"}, Account: "replicaset-controller", Queue: "replicaset",
	Summary: "Keeps the pods of each ReplicaSet",
})

// ReplicationController serves ReplicationControllers.
var ReplicationController = declare(replicationControllers, loop.Controller{
	Name: "replicationcontroller-controller", Aliases: []string{"replicationcontroller"}, Account: "replication-controller",
	Queue: "replicationmanager", EventSource: "replication-controller",
	Summary: "Keeps the pods of each ReplicationController",
})

func declare[T kind.Object](a adapter[T], c loop.Controller) loop.Controller {
	c.Family = loop.Core
	c.Partition = loop.ByNamespace
	c.Events = true
	c.Skip = loop.Skip{Kind: a.kind}
	c.Watches = []loop.Watch{
		loop.On(a.kind, (*controller[T]).setChanged),
		loop.On(kind.Pod, (*controller[T]).podChanged),
	}
	c.Rights = []rbac.Right{
		rbac.May(a.kind, rbac.Get),
		rbac.May(a.kind, rbac.Update).Sub("status"),
		rbac.May(a.kind, rbac.Update).Sub("finalizers"),
		rbac.May(kind.Pod, rbac.Create, rbac.Patch, rbac.Delete),
	}
	c.New = func(env *loop.Env) (loop.Syncer, error) {
		return &controller[T]{
			adapter: a, env: env, sets: loop.Cached(env, a.kind), pods: loop.Cached(env, kind.Pod),
			setAPI: client.Updating(env.Client, a.kind), podAPI: client.For(env.Client, kind.Pod),
		}, nil
	}
	return c
}

type controller[T kind.Object] struct {
	adapter[T]
	env       *loop.Env
	sets      cache.View[T]
	pods      cache.View[*corev1.Pod]
	setAPI    client.Updater[T]
	podAPI    client.Objects[*corev1.Pod]
	selectors kit.SelectorIndex
	statuses  reconcile.Pacer
}

func (c *controller[T]) setChanged(change loop.Change[T]) {
	dependents.OwnerChanged(change, &c.selectors, c.selector)
}

func (c *controller[T]) podChanged(change loop.Change[*corev1.Pod]) {
	if dependents.PodMatters(change) {
		dependents.Changed(change, c.kind, &c.selectors)
	}
}

func (c *controller[T]) Sync(ctx context.Context, key loop.Key) error {
	obj, ok := c.sets.Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	selector, err := dependents.Selector(c.selector(obj))
	if err != nil {
		return err
	}
	s := c.read(obj)
	if s.template == nil {
		return loop.Final(errors.New("spec.template is missing"))
	}
	owner := dependents.Owner{Object: obj, Kind: c.kind, Selector: selector, Recheck: kit.Recheck(obj, c.setAPI.Get)}
	unfinished := func(pod *corev1.Pod) bool { return !kit.PodFinished(pod) }
	pods, err := dependents.Adopter(owner, c.podAPI).Claim(ctx, kit.Filter(c.pods.Claimable(obj, selector), unfinished))
	if err != nil {
		return dependents.IgnoreOwnerGone(err)
	}

	now := time.Now()
	p := decide(s, pods, func() []*corev1.Pod { return c.relatedPods(s) }, now)
	changed, failure := c.apply(ctx, s, p)
	if reconcile.NamespaceTerminating(failure) {
		failure = nil
	}
	if reconcile.Interrupted(ctx, failure) {
		return failure
	}

	status, wait := count(s, pods, now)
	status.Conditions = withFailure(status.Conditions, p, failure, now)
	if wait > 0 {
		c.env.WakeAfter(key, wait)
	}
	if sameStatus(s.status, status) {
		return failure
	}
	// The pods that this sync created or deleted will wake the set, and change its status again.
	superseded := changed > 0 && failure == nil && !p.Partial
	return errors.Join(failure, c.statuses.WriteStatus(c.env, key, urgency(s, status, superseded), func() error {
		_, err := c.setAPI.UpdateStatus(ctx, c.withStatus(obj, status))
		return err
	}))
}

// relatedPods returns the pods of every set that the same owner controls, as a Deployment does in mid-rollout.
func (c *controller[T]) relatedPods(s set) []*corev1.Pod {
	owner := metav1.GetControllerOfNoCopy(s)
	if owner == nil {
		return nil
	}
	var pods []*corev1.Pod
	for _, sibling := range c.sets.ControlledBy(&metav1.ObjectMeta{Namespace: s.GetNamespace(), UID: owner.UID}) {
		pods = append(pods, c.pods.ControlledBy(sibling)...)
	}
	return pods
}

// apply returns how many pods it created or deleted.
func (c *controller[T]) apply(ctx context.Context, s set, p plan) (int, error) {
	control := kit.PodControl(c.podAPI.Writer(), c.env)
	created, createErr := kit.SlowStart(p.Create, func(int) error {
		_, err := control.Create(ctx, s.Object, dependents.NewPod(s.template, s, c.kind))
		return err
	})
	deleted, deleteErr := kit.Each(len(p.Delete), func(i int) error { return control.Delete(ctx, s.Object, p.Delete[i]) })
	if created+deleted > 0 {
		loop.Log(ctx).Info("scaled", "created", created, "deleted", deleted, "replicas", s.replicas)
	}
	return created + deleted, cmp.Or(createErr, deleteErr)
}
