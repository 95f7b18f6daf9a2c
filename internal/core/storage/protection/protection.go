// Package protection keeps volumes, claims, VolumeAttributesClasses and PodGroups from being deleted while they are in use.
package protection

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// finalizer puts one finalizer on the objects of a kind, and takes it off. It updates, since the stock roles cannot patch.
type finalizer[T kind.Object] struct {
	name string
	api  client.Updater[T]
}

// missing reports whether the object should have the finalizer and lacks it.
func (f finalizer[T]) missing(obj T) bool {
	return obj.GetDeletionTimestamp() == nil && !reconcile.HasFinalizer(obj, f.name)
}

func (f finalizer[T]) add(ctx context.Context, obj T) error {
	return f.update(ctx, obj, reconcile.AddFinalizer)
}

func (f finalizer[T]) remove(ctx context.Context, obj T) error {
	err := f.update(ctx, obj, reconcile.RemoveFinalizer)
	if err == nil {
		loop.Log(ctx).Info("let a deletion go ahead", "name", obj.GetName())
	}
	return err
}

func (f finalizer[T]) update(ctx context.Context, obj T, change func(obj metav1.Object, finalizer string)) error {
	obj = obj.DeepCopyObject().(T)
	change(obj, f.name)
	if _, err := f.api.Update(ctx, obj); client.IgnoreGone(err) != nil {
		return fmt.Errorf("update the finalizers of %s: %w", obj.GetName(), err)
	}
	return nil
}
