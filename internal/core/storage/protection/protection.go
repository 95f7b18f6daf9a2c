// Package protection keeps volumes, claims, VolumeAttributesClasses and PodGroups from being deleted while they are in use.
package protection

import (
	"context"
	"fmt"
	"slices"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// finalizer puts one finalizer on the objects of a kind, and takes it off. It updates, since the stock roles cannot patch.
type finalizer[T kind.Object] struct {
	name string
	api  client.Updater[T]
}

// missing reports whether the object should have the finalizer and has not.
func (f finalizer[T]) missing(obj T) bool {
	return obj.GetDeletionTimestamp() == nil && !slices.Contains(obj.GetFinalizers(), f.name)
}

func (f finalizer[T]) add(ctx context.Context, obj T) error {
	return f.set(ctx, obj, append(slices.Clone(obj.GetFinalizers()), f.name))
}

func (f finalizer[T]) remove(ctx context.Context, obj T) error {
	err := f.set(ctx, obj, slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(name string) bool { return name == f.name }))
	if err == nil {
		loop.Log(ctx).Info("let a deletion go ahead", "name", obj.GetName())
	}
	return err
}

func (f finalizer[T]) set(ctx context.Context, obj T, finalizers []string) error {
	obj = obj.DeepCopyObject().(T)
	obj.SetFinalizers(finalizers)
	if _, err := f.api.Update(ctx, obj); client.IgnoreGone(err) != nil {
		return fmt.Errorf("update the finalizers of %s: %w", obj.GetName(), err)
	}
	return nil
}

// heldBy reports whether the object's deletion waits for the finalizer.
func heldBy(obj kind.Object, finalizer string) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), finalizer)
}
