package reconcile

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// HasFinalizer reports whether the object has the finalizer.
func HasFinalizer(obj metav1.Object, name string) bool {
	return slices.Contains(obj.GetFinalizers(), name)
}

// AwaitsFinalizer reports whether the object is being deleted, and still has the finalizer.
func AwaitsFinalizer(obj metav1.Object, name string) bool {
	return obj.GetDeletionTimestamp() != nil && HasFinalizer(obj, name)
}

// AddFinalizer puts the finalizer on the object in memory. The old list, which a cache may share, is left intact.
func AddFinalizer(obj metav1.Object, name string) {
	if !HasFinalizer(obj, name) {
		obj.SetFinalizers(append(slices.Clone(obj.GetFinalizers()), name))
	}
}

// RemoveFinalizer takes the finalizer off the object in memory. The old list, which a cache may share, is left intact.
func RemoveFinalizer(obj metav1.Object, name string) {
	if HasFinalizer(obj, name) {
		obj.SetFinalizers(slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(other string) bool { return other == name }))
	}
}

// EnsureFinalizer patches the finalizer onto an object that lacks it, and returns the object as it then is.
// It fails with a conflict if the object has changed since it was read.
func EnsureFinalizer[T kind.Object](ctx context.Context, api client.Objects[T], obj T, name string) (T, error) {
	if HasFinalizer(obj, name) {
		return obj, nil
	}
	patched, err := api.Edit(ctx, obj, func(obj T) { AddFinalizer(obj, name) })
	if err != nil {
		return patched, fmt.Errorf("add the finalizer to %s: %w", obj.GetName(), err)
	}
	return patched, nil
}

// ReleaseFinalizer patches the finalizer off an object that has it. It fails with a conflict if the object has
// changed since it was read.
func ReleaseFinalizer[T kind.Object](ctx context.Context, api client.Objects[T], obj T, name string) error {
	if _, err := api.Edit(ctx, obj, func(obj T) { RemoveFinalizer(obj, name) }); err != nil {
		return fmt.Errorf("remove the finalizer of %s: %w", obj.GetName(), err)
	}
	return nil
}
