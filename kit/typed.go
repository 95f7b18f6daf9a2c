package kit

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// TypedClient is what Typed needs of one of client-go's typed clients, such as a PodInterface.
type TypedClient[T Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error)
	Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// Typed is a Writer over client-go's typed clients. Its Get suits Recheck.
type Typed[T Object] struct {
	in func(namespace string) TypedClient[T]
}

// NewTyped takes the method that gives a namespace's client, as in NewTyped(clientset.CoreV1().Pods).
func NewTyped[T Object, C TypedClient[T]](in func(namespace string) C) Typed[T] {
	return Typed[T]{func(namespace string) TypedClient[T] { return in(namespace) }}
}

// Get reads the object from the server.
func (t Typed[T]) Get(ctx context.Context, namespace, name string) (T, error) {
	return t.in(namespace).Get(ctx, name, metav1.GetOptions{})
}

// Create makes the object.
func (t Typed[T]) Create(ctx context.Context, obj T) (T, error) {
	return t.in(obj.GetNamespace()).Create(ctx, obj, metav1.CreateOptions{})
}

// Patch sends the patch as it is.
func (t Typed[T]) Patch(ctx context.Context, obj T, patchType types.PatchType, patch []byte) (T, error) {
	return t.in(obj.GetNamespace()).Patch(ctx, obj.GetName(), patchType, patch, metav1.PatchOptions{})
}

// Delete removes the object, and never another of the same name: that gives a conflict.
func (t Typed[T]) Delete(ctx context.Context, obj T) error {
	return t.in(obj.GetNamespace()).Delete(ctx, obj.GetName(), *metav1.NewPreconditionDeleteOptions(string(obj.GetUID())))
}
