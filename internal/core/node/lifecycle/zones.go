package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

var errAllDown = errors.New("every zone is down, so no Node is tainted NoExecute until one is ready")

func (c *controller) syncZones(ctx context.Context) error {
	defer observeSince(zonesDuration, time.Now())
	p := c.survey(ctx)
	if len(p.taint) > 0 {
		// A taint's version check covers its own Node. Whether it is due depends on all the others.
		if err := c.catchUp(ctx, kind.Node); err != nil {
			return err
		}
		p = c.survey(ctx)
	}
	if p.wait > 0 {
		c.env.WakeAfter(zonesKey, p.wait)
	}
	var errs []error
	for _, node := range p.taint {
		errs = append(errs, c.taint(ctx, node))
	}
	return errors.Join(errs...)
}

// survey plans from the cache, and acts on whether every zone is down.
func (c *controller) survey(ctx context.Context) plan {
	nodes, now, start := c.nodes.All(), time.Now(), c.clock.started()
	// After a total outage the other Nodes get a grace period to follow the first one back.
	if c.deaf() || c.halted.Load() {
		start = now
	}
	p := c.pacer.plan(nodes, now, start.Add(c.GracePeriod))
	c.measure(p.zones)
	if c.halted.Swap(p.halted) == p.halted {
		return p
	}
	if !p.halted {
		c.clock.restart()
		c.env.Degrade("evictions", nil)
		loop.Log(ctx).Info("a node is ready again; evictions resume after a grace period")
		return p
	}
	c.env.Degrade("evictions", errAllDown)
	loop.Log(ctx).Info("every zone is down; evictions stop")
	for _, node := range nodes {
		c.env.Wake(loop.KeyOf(node))
	}
	return p
}

func (c *controller) taint(ctx context.Context, node *corev1.Node) error {
	key := healthTaints[readiness(node)]
	_, err := c.api.Edit(ctx, node, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, newTaint(key, corev1.TaintEffectNoExecute, time.Now()))
	})
	// A write that went unanswered may have landed, and one that is refused must not hold up the zone.
	if !reconcile.Outdated(err) {
		c.pacer.spend(node, time.Now())
	}
	if err != nil {
		return fmt.Errorf("taint node %s: %w", node.Name, err)
	}
	evictions.WithLabelValues(topology.GetZoneKey(node)).Inc()
	loop.Log(ctx).Info("tainted node for eviction", "node", node.Name, "taint", key)
	return nil
}
