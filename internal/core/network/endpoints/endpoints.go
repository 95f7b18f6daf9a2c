// Package endpoints publishes the pods that each Service selects as an Endpoints object.
package endpoints

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/core/network/internal/backends"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

type object = corev1.Endpoints //nolint:staticcheck // Deprecated, and still kept up.

// Controller declares the controller. batchPeriod is how long a pod's change is held back.
func Controller(batchPeriod time.Duration) loop.Controller {
	return loop.Controller{
		Name: "endpoints-controller", Aliases: []string{"endpoint"}, Account: "endpoint-controller",
		Queue: "endpoint", EventSource: "endpoint-controller",
		Summary: "Publishes each Service's pods as Endpoints",
		Skip:    loop.Skip{Kind: kind.Service},
		Family:  loop.Core, Partition: loop.ByNamespace, Events: true,
		Watches: []loop.Watch{
			loop.On(kind.Service, (*controller).ServiceChanged),
			loop.On(kind.Pod, (*controller).PodChanged),
			loop.On(kind.Endpoints, (*controller).endpointsChanged),
		},
		Rights: []rbac.Right{rbac.May(kind.Endpoints, rbac.Create, rbac.Update, rbac.Delete), rbac.May(kind.Service, rbac.Get)},
		New: func(env *loop.Env) (loop.Syncer, error) {
			return &controller{
				Follower: backends.NewFollower(env, batchPeriod), env: env, api: client.Updating(env.Client, kind.Endpoints),
				services: loop.Cached(env, kind.Service), pods: loop.Cached(env, kind.Pod), endpoints: loop.Cached(env, kind.Endpoints),
			}, nil
		},
	}
}

type controller struct {
	*backends.Follower
	env       *loop.Env
	services  cache.View[*corev1.Service]
	pods      cache.View[*corev1.Pod]
	endpoints cache.View[*object]
	api       client.Updater[*object]
}

// endpointsChanged lets another writer's edit stand until the Service or its pods change, as kube-controller-manager does.
func (c *controller) endpointsChanged(change loop.Change[*object]) {
	if change.Deleted() || (change.Replay && managed(change.New)) {
		key := loop.KeyOf(change.Object())
		c.Pending.Add(key, backends.Change{})
		change.Wake(key)
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	return c.Pending.Publish(key, func(changedAt time.Time) ([]string, error) { return c.publish(ctx, key, changedAt) })
}

func (c *controller) publish(ctx context.Context, key loop.Key, changedAt time.Time) ([]string, error) {
	stored, _ := c.endpoints.Get(key.Namespace, key.Name)
	service, ok := c.services.Get(key.Namespace, key.Name)
	if !ok {
		return nil, c.removeLeftover(ctx, stored)
	}
	selector, ok := backends.Selector(service)
	if !ok {
		return nil, nil
	}
	next, changed := decide(service, c.pods.Select(key.Namespace, selector), stored)
	if !changed {
		return nil, nil
	}
	backends.Stamp(&next.ObjectMeta, changedAt)
	write := c.api.Update
	failureReason := "FailedToUpdateEndpoint"
	if stored == nil {
		write = c.api.Create
		failureReason = "FailedToCreateEndpoint"
	}
	written, err := write(ctx, next)
	switch {
	case err == nil:
		loop.Log(ctx).Info("updated endpoints")
		return []string{written.ResourceVersion}, nil
	case reconcile.NamespaceTerminating(err):
		return nil, nil
	case reconcile.Noteworthy(ctx, err):
		c.env.Eventf(next, corev1.EventTypeWarning, failureReason, "The Service's Endpoints cannot be written: %v", err)
	}
	return nil, fmt.Errorf("write endpoints: %w", err)
}

// removeLeftover deletes what the controller made for a Service that has gone. The API server removes
// Endpoints with their Service, but not those whose creation was still on its way. stored may be nil.
func (c *controller) removeLeftover(ctx context.Context, stored *object) error {
	if stored == nil || !managed(stored) || stored.DeletionTimestamp != nil {
		return nil
	}
	if _, err := client.For(c.env.Client, kind.Service).Get(ctx, stored.Namespace, stored.Name); !apierrors.IsNotFound(err) {
		return err
	}
	err := c.api.Delete(ctx, stored)
	if err == nil {
		loop.Log(ctx).Info("deleted endpoints that have no service")
	}
	return client.IgnoreGone(err)
}
