// Package autoscaler sizes the target of each HorizontalPodAutoscaler by its metrics.
package autoscaler

import (
	"context"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// Controller serves HorizontalPodAutoscalers.
func Controller(options Options) loop.Controller {
	return loop.Controller{
		Name: "horizontal-pod-autoscaler-controller", Aliases: []string{"horizontalpodautoscaling"}, Account: "horizontal-pod-autoscaler",
		Queue: "horizontalpodautoscaler", EventSource: "horizontal-pod-autoscaler",
		Summary: "Sizes the target of each HorizontalPodAutoscaler by its metrics",
		Skip:    loop.Skip{Kind: kind.HorizontalPodAutoscaler},
		Family:  loop.Core, Partition: loop.ByNamespace, Events: true,
		// A sync is nearly all waiting, and one slow metrics server should not delay the users of another.
		Workers: 64,
		Watches: []loop.Watch{loop.On(kind.HorizontalPodAutoscaler, (*controller).autoscalerChanged), loop.Reads(kind.Pod)},
		Rights: []rbac.Right{
			rbac.May(kind.HorizontalPodAutoscaler, rbac.Update).Sub("status"),
			{Group: resourceAPI.group, Resource: "pods", Verbs: []string{rbac.List}},
			// In these groups every metric is a resource of its own.
			{Group: customAPI.group, Resource: "*", Verbs: []string{rbac.Get}},
			{Group: externalAPI.group, Resource: "*", Verbs: []string{rbac.List}},
		},
		Discovered: []rbac.Discovered{{
			Verbs: []string{rbac.Get, rbac.Update}, Subresource: "scale", Wants: func(api discovery.API) bool { return api.Namespaced },
		}},
		New: func(env *loop.Env) (loop.Syncer, error) {
			source, err := newSource(env.Client.ReadOnlyConfig())
			return &controller{
				options: options, env: env, source: source,
				autoscalers: loop.Cached(env, kind.HorizontalPodAutoscaler), pods: loop.Cached(env, kind.Pod),
				api: client.Updating(env.Client, kind.HorizontalPodAutoscaler),
			}, err
		},
	}
}

type controller struct {
	options     Options
	env         *loop.Env
	source      source
	autoscalers cache.View[*autoscalingv2.HorizontalPodAutoscaler]
	pods        cache.View[*corev1.Pod]
	api         client.Updater[*autoscalingv2.HorizontalPodAutoscaler]
	// selectors holds the pod selector of each autoscaler's target.
	selectors kit.SelectorIndex

	memories reconcile.Memory[loop.Key, *memory]
}

// memory is the history of one autoscaler with one target. Only that autoscaler's syncs touch it.
type memory struct {
	autoscaler types.UID
	target     autoscalingv2.CrossVersionObjectReference
	history
}

// autoscalerChanged ignores changes of status, or each write would bring the next reading forward.
func (c *controller) autoscalerChanged(change loop.Change[*autoscalingv2.HorizontalPodAutoscaler]) {
	if change.Added() || change.Deleted() || change.Old.UID != change.New.UID || !equality.Semantic.DeepEqual(change.Old.Spec, change.New.Spec) {
		change.Wake(loop.KeyOf(change.Object()))
	}
}

// Sync reports what goes wrong with a target or a metric in the status, and tries again at the next period.
func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	hpa, ok := c.autoscalers.Get(key.Namespace, key.Name)
	if !ok || hpa.DeletionTimestamp != nil {
		c.forget(key)
		return nil
	}
	defer c.env.WakeAfter(key, c.options.SyncPeriod)
	p := &pass{controller: c, key: key, hpa: hpa, report: newReport(hpa, time.Now()), action: "none"}
	defer p.count(time.Now())
	if err := p.resize(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	for _, w := range p.warnings {
		c.env.Event(hpa, corev1.EventTypeWarning, w.reason, w.message)
	}
	return client.IgnoreGone(p.store(ctx))
}

func (c *controller) forget(key loop.Key) {
	c.selectors.Delete(key.Namespace, key.Name)
	c.memories.Delete(key)
}

// memoryOf starts a new history at the current size, so that a new process does not shrink the target at once.
func (c *controller) memoryOf(hpa *autoscalingv2.HorizontalPodAutoscaler, current int32, now time.Time) *memory {
	m := c.memories.Get(loop.KeyOf(hpa))
	if m == nil || m.autoscaler != hpa.UID || m.target != hpa.Spec.ScaleTargetRef {
		m = &memory{hpa.UID, hpa.Spec.ScaleTargetRef, history{recommended: []entry{{now, current}}}}
		c.memories.Set(loop.KeyOf(hpa), m)
	}
	return m
}
