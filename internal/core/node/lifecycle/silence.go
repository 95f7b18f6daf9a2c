package lifecycle

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// proofTimeout bounds the wait for a watch to catch up, so that it holds no worker for long.
const proofTimeout = 30 * time.Second

// followWatches restarts the clock whenever a watch fails or recovers: what kept heartbeats from the
// controller may have kept them from the API server too.
func (c *controller) followWatches(ctx context.Context) {
	c.env.Store(kind.Node).Observe(ctx, c.clock.restart)
	c.env.Store(nodeLeases).Observe(ctx, c.clock.restart)
	<-ctx.Done()
	resetZoneMetrics()
}

func (c *controller) deaf() bool {
	return c.env.Store(kind.Node).Err() != nil || c.env.Store(nodeLeases).Err() != nil
}

func (c *controller) catchUp(ctx context.Context, k kind.Any) error {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	if err := c.env.Store(k).CatchUp(ctx); err != nil {
		return fmt.Errorf("bring the watch of %s up to date: %w", k.Source().Resource, err)
	}
	return nil
}

// judgeSilence marks the Node if its grace period has run out, and else sets its timer. It returns the Node
// as it then is, also with an error.
func (c *controller) judgeSilence(ctx context.Context, node *corev1.Node) (*corev1.Node, error) {
	if markedSilent(node) || !c.overdue(node) {
		return node, nil
	}
	if err := c.rereadLease(ctx, node.Name); err != nil || !c.overdue(node) {
		return node, err
	}
	// The patch carries the Node's version, so a report that the watch has yet to show defeats it.
	marked, err := c.api.Sub("status").Edit(ctx, node, func(node *corev1.Node) { markSilent(node, time.Now()) })
	if err != nil {
		return node, client.IgnoreGone(fmt.Errorf("mark the node as silent: %w", err))
	}
	loop.Log(ctx).Info("node is silent", "was", readiness(node))
	return marked, nil
}

// overdue reports whether the Node's grace period has run out. If not, it asks for a sync when it may have.
func (c *controller) overdue(node *corev1.Node) bool {
	left := c.GracePeriod
	if readiness(node) == "" {
		left = c.StartupGracePeriod
	}
	if !c.deaf() {
		left -= c.clock.silence(node.Name)
	}
	if left > 0 {
		c.env.WakeAfter(loop.KeyOf(node), left)
	}
	return left <= 0
}

// rereadLease lets the clock hear of any renewal that the API server holds now.
func (c *controller) rereadLease(ctx context.Context, node string) error {
	if !c.leaseDenied.Load() {
		switch lease, err := client.For(c.env.Client, nodeLeases).Get(ctx, corev1.NamespaceNodeLease, node); {
		case err == nil:
			c.clock.hearLease(lease)
			return nil
		case apierrors.IsNotFound(err):
			return nil
		case !apierrors.IsForbidden(err):
			return fmt.Errorf("read the node's lease: %w", err)
		}
		// Older stock roles lack the right.
		c.leaseDenied.Store(true)
	}
	return c.catchUp(ctx, nodeLeases)
}
