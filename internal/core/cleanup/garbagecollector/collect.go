package garbagecollector

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// collect deletes a dependent that has no owner left, and removes the references to lost owners from one that has.
func (c *collector) collect(ctx context.Context, dependent object) error {
	refs := dependent.GetOwnerReferences()
	owners := make([]standing, len(refs))
	c.mu.Lock()
	for i, ref := range refs {
		owners[i] = c.standing(dependent, ref)
	}
	ownsOthers := c.graph[dependent.GetUID()] != nil
	c.mu.Unlock()

	var readErr error
	for i, ref := range refs {
		switch owners[i] {
		case misplaced:
			c.warnInvalidNamespace(dependent, ref)
		case unseen:
			var err error
			owners[i], err = c.verify(ctx, dependent, ref)
			readErr = cmp.Or(readErr, err)
		default:
		}
	}
	return cmp.Or(apply(ctx, dependent, decide(dependent, owners, ownsOthers)), readErr)
}

func apply(ctx context.Context, dependent object, p plan) error {
	switch {
	case p.Delete != "":
		// The cached references may be old: the dependent may have been adopted, or orphaned a moment ago.
		err := dependent.watch.api.Delete(ctx, dependent.Object, client.IfUnchanged, client.Propagation(p.Delete))
		if err != nil {
			return unlessGone("delete the dependent", dependent, err)
		}
		loop.Log(ctx).Info("deleted an object that has no owner left", "propagation", p.Delete)
	case len(p.Drop) > 0:
		var kept []metav1.OwnerReference
		for i, ref := range dependent.GetOwnerReferences() {
			if !slices.Contains(p.Drop, i) {
				kept = append(kept, ref)
			}
		}
		if err := setOwners(ctx, dependent, kept); err != nil {
			return err
		}
		loop.Log(ctx).Info("removed references to lost owners", "count", len(p.Drop))
	}
	return nil
}

func setOwners(ctx context.Context, dependent object, refs []metav1.OwnerReference) error {
	_, err := dependent.watch.api.Edit(ctx, dependent.Object, func(obj kind.Object) { obj.SetOwnerReferences(refs) })
	return unlessGone("change the owners of "+dependent.key().String(), dependent, err)
}

// unlessGone adds what was attempted to an error, and drops one that says that the object no longer exists.
func unlessGone(attempt string, obj object, err error) error {
	if err == nil || objectNotFound(err, obj.GetName()) {
		return nil
	}
	return fmt.Errorf("%s: %w", attempt, err)
}
