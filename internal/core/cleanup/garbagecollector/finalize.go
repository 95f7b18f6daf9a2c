package garbagecollector

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

const (
	// federationFinalizer's controller reads the orphan finalizer to learn that copies must stay in the members.
	federationFinalizer = "federation.kubernetes.io/delete-from-underlying-clusters"
	// orphanBatch bounds one sync's share of an owner's dependents.
	orphanBatch = 500
	// explainAgainAfter keeps an Event on an owner that waits for longer than Events last.
	explainAgainAfter = 30 * time.Minute
)

// finalizingOwner is an owner that waits for the collector to remove a finalizer. The collector's lock guards it.
type finalizingOwner struct {
	key       loop.Key
	finalizer string
	// announced says that the dependents have been told of a deletion in the foreground.
	announced bool
	proof     proof
	// explanation is the last Event's message.
	explanation string
	explainedAt time.Time
}

// finalizingOf returns nil until the handler has heard that the owner is being deleted. The handler then wakes it. The caller holds mu.
func (c *collector) finalizingOf(owner object) *finalizingOwner {
	if f := c.finalizing[owner.GetUID()]; f != nil && f.finalizer == awaited(owner) {
		return f
	}
	return nil
}

// awaitDependents carries out a deletion in the foreground. Unlike orphaning it does not wait for a kind that
// cannot be listed: a dependent that it misses is only deleted later than its owner.
func (c *collector) awaitDependents(ctx context.Context, owner object) error {
	c.mu.Lock()
	f := c.finalizingOf(owner)
	if f == nil || c.stillStarting(owner.GetNamespace()) {
		c.mu.Unlock()
		return nil
	}
	if !f.announced {
		f.announced = true
		c.wakeDependents(owner)
	}
	blocked := c.graph.blocked(owner)
	cycle := deadlocks(owner, c.inForeground)
	c.mu.Unlock()

	if !blocked {
		return release(ctx, owner, metav1.FinalizerDeleteDependents)
	}
	if len(cycle) == 0 {
		return nil
	}
	refs := slices.Clone(owner.GetOwnerReferences())
	for i, ref := range refs {
		if slices.Contains(cycle, ref.UID) {
			refs[i].BlockOwnerDeletion = new(false)
		}
	}
	if err := setOwners(ctx, owner, refs); err != nil {
		return err
	}
	loop.Log(ctx).Info("broke a cycle of owners that waited for each other")
	return nil
}

// inForeground returns the owner if it is being deleted in the foreground. The caller holds mu.
func (c *collector) inForeground(uid types.UID) metav1.Object {
	if f := c.finalizing[uid]; f != nil && f.finalizer == metav1.FinalizerDeleteDependents {
		if owner, ok := c.find(f.key); ok && owner.GetUID() == uid {
			return owner
		}
	}
	return nil
}

// orphan removes the references to the owner, and then its finalizer. A reference that was missed would get
// its object deleted later, so the finalizer stays until the graph is proven complete.
func (c *collector) orphan(ctx context.Context, owner object) error {
	c.mu.Lock()
	f := c.finalizingOf(owner)
	dependents, alone := c.someDependents(owner)
	var proven bool
	var obstacles []string
	if f != nil && !reconcile.HasFinalizer(owner, federationFinalizer) {
		obstacles = c.obstacles(owner.GetNamespace())
		if len(obstacles) == 0 && alone {
			proven, obstacles = c.prove(f)
		}
		c.explain(owner, f, obstacles)
	}
	c.mu.Unlock()
	if proven {
		return release(ctx, owner, metav1.FinalizerOrphanDependents)
	}

	// Each change to a dependent wakes the owner.
	orphaned, err := kit.Each(len(dependents), func(i int) error {
		return setOwners(ctx, dependents[i], slices.DeleteFunc(slices.Clone(dependents[i].GetOwnerReferences()), refersTo(owner.GetUID())))
	})
	if orphaned > 0 {
		loop.Log(ctx).Info("orphaned dependents", "count", orphaned)
	}
	if err != nil && f != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.explain(owner, f, []string{err.Error()})
	}
	return err
}

// someDependents returns a batch of the owner's dependents, and whether the graph knows of none. The caller holds mu.
func (c *collector) someDependents(owner object) (batch []object, alone bool) {
	alone = true
	for key := range c.graph.dependents(owner) {
		alone = false
		if dependent, ok := c.find(key); ok {
			batch = append(batch, dependent)
		}
		if len(batch) == orphanBatch {
			break
		}
	}
	return batch, alone
}

// explain records an Event on the owner that says why its orphaning waits. The caller holds mu.
func (c *collector) explain(owner object, f *finalizingOwner, obstacles []string) {
	if len(obstacles) == 0 {
		return
	}
	const shown = 3
	message := "The orphan finalizer stays, because a dependent that kept its reference would be deleted later: " +
		strings.Join(obstacles[:min(len(obstacles), shown)], "; ")
	if len(obstacles) > shown {
		message += "; and more, which `flyball status` names"
	}
	if message != f.explanation || time.Since(f.explainedAt) >= explainAgainAfter {
		f.explanation = message
		f.explainedAt = time.Now()
		c.env.Event(owner.Object, corev1.EventTypeWarning, "OrphaningBlocked", message)
	}
	c.env.WakeAfter(f.key, explainAgainAfter-time.Since(f.explainedAt))
}

func release(ctx context.Context, owner object, finalizer string) error {
	_, err := owner.watch.api.Edit(ctx, owner.Object, func(obj kind.Object) { reconcile.RemoveFinalizer(obj, finalizer) })
	if err == nil {
		loop.Log(ctx).Info("removed a finalizer", "finalizer", finalizer)
	}
	return unlessGone("remove the finalizer "+finalizer, owner, err)
}
