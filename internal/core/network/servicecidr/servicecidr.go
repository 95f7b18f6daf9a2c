// Package servicecidr marks ServiceCIDRs ready, and holds each back from deletion while an address depends on it.
package servicecidr

import (
	"context"
	"fmt"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

const name = "service-cidr-controller"

const (
	finalizer = "networking.k8s.io/service-cidr-finalizer"
	// grace gives every API server time to see that a range is going, and to stop allocating from it.
	grace = 10 * time.Second
)

var (
	serviceCIDRs = kind.Define[networkingv1.ServiceCIDR]("servicecidrs", kind.ClusterScoped, kind.Protobuf)
	// An IPAddress is named for its address. Only those that the API server allocates come from ServiceCIDRs.
	addresses = kind.Define[networkingv1.IPAddress]("ipaddresses", kind.ClusterScoped, kind.Protobuf).
			Metadata().Only(kind.Scope{Labels: networkingv1.LabelManagedBy + "=ipallocator.k8s.io"})
)

// Controller serves ServiceCIDRs.
var Controller = loop.Controller{
	Name: name, Account: "service-cidrs-controller", Queue: "ipaddresses",
	Summary: "Keeps each ServiceCIDR until no Service's address depends on it",
	Family:  loop.Core, Partition: loop.Singleton,
	Watches: []loop.Watch{
		loop.On(serviceCIDRs, func(c *controller, change loop.Change[*networkingv1.ServiceCIDR]) {
			change.Wake(loop.KeyOf(change.Object()))
			c.wakeTerminating()
		}),
		loop.On(addresses, func(c *controller, change loop.Change[kind.Object]) {
			if !change.Replay {
				c.wakeTerminating()
			}
		}),
	},
	Rights: []rbac.Right{rbac.May(serviceCIDRs, rbac.Patch, rbac.List), rbac.May(serviceCIDRs, rbac.Patch).Sub("status"), rbac.May(addresses, rbac.List)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{env: env, ranges: loop.Cached(env, serviceCIDRs), addresses: loop.Cached(env, addresses), api: client.For(env.Client, serviceCIDRs)}, nil
	},
}

type controller struct {
	env       *loop.Env
	ranges    cache.View[*networkingv1.ServiceCIDR]
	addresses cache.View[kind.Object]
	api       client.Objects[*networkingv1.ServiceCIDR]
}

func (c *controller) wakeTerminating() {
	for _, r := range c.ranges.All() {
		if r.DeletionTimestamp != nil {
			c.env.Wake(loop.KeyOf(r))
		}
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	r, ok := c.ranges.Get("", key.Name)
	switch {
	case !ok:
		return nil
	case r.DeletionTimestamp == nil:
		return c.markReady(ctx, r)
	case !reconcile.HasFinalizer(r, finalizer):
		return nil
	case needed(r, c.ranges.All(), c.addresses.All()):
		return c.setReady(ctx, r, metav1.Condition{
			Status: metav1.ConditionFalse, Reason: networkingv1.ServiceCIDRReasonTerminating,
			Message: "Services still have addresses in this range; delete those Services, or cover their addresses with another ServiceCIDR",
		})
	}
	if left := time.Until(r.DeletionTimestamp.Add(grace)); left > 0 {
		c.env.WakeAfter(key, left)
		return nil
	}
	return c.release(ctx, r)
}

func (c *controller) markReady(ctx context.Context, r *networkingv1.ServiceCIDR) error {
	r, err := reconcile.EnsureFinalizer(ctx, c.api, r, finalizer)
	if err != nil {
		return err
	}
	return c.setReady(ctx, r, metav1.Condition{Status: metav1.ConditionTrue, Message: "Services can be given addresses from this range"})
}

func (c *controller) setReady(ctx context.Context, r *networkingv1.ServiceCIDR, ready metav1.Condition) error {
	ready.Type = networkingv1.ServiceCIDRConditionReady
	if meta.IsStatusConditionPresentAndEqual(r.Status.Conditions, ready.Type, ready.Status) {
		return nil
	}
	if _, err := c.api.Sub("status").As(name).Edit(ctx, r, func(r *networkingv1.ServiceCIDR) { meta.SetStatusCondition(&r.Status.Conditions, ready) }); err != nil {
		return fmt.Errorf("update status: %w", err)
	}
	return nil
}

// release removes the finalizer once live reads confirm that the range is not needed. If they show otherwise, the
// cache is behind, and wakes the key when it catches up.
func (c *controller) release(ctx context.Context, r *networkingv1.ServiceCIDR) error {
	ranges, err := c.api.List(ctx)
	if err != nil {
		return fmt.Errorf("list service CIDRs: %w", err)
	}
	allocated, err := client.For(c.env.Client, addresses).List(ctx)
	if err != nil {
		return fmt.Errorf("list IP addresses: %w", err)
	}
	if needed(r, ranges, allocated) {
		return nil
	}
	if err := reconcile.ReleaseFinalizer(ctx, c.api, r, finalizer); err != nil {
		return err
	}
	loop.Log(ctx).Info("released a service CIDR")
	return nil
}
