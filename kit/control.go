package kit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Object is any API object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Patcher patches objects of one kind.
type Patcher[T Object] interface {
	Patch(ctx context.Context, obj T, patchType types.PatchType, patch []byte) (T, error)
}

// Writer changes objects of one kind. Its Delete must carry the object's UID as a precondition.
type Writer[T Object] interface {
	Patcher[T]
	Create(ctx context.Context, obj T) (T, error)
	Delete(ctx context.Context, obj T) error
}

// Recorder records Events. client-go's record.EventRecorder is one.
type Recorder interface {
	Event(obj runtime.Object, eventType, reason, message string)
}

// Reasons of the Events that Control records on an owner.
const (
	SuccessfulCreate = "SuccessfulCreate"
	FailedCreate     = "FailedCreate"
	SuccessfulDelete = "SuccessfulDelete"
	FailedDelete     = "FailedDelete"
)

// Control creates and deletes an owner's dependents, and records Events on the owner.
type Control[T Object] struct {
	writer Writer[T]
	events Recorder
	noun   string
}

// PodControl returns a Control for pods.
func PodControl(writer Writer[*corev1.Pod], events Recorder) Control[*corev1.Pod] {
	return Control[*corev1.Pod]{writer, events, "pod"}
}

// ReplicaSetControl returns a Control for ReplicaSets.
func ReplicaSetControl(writer Writer[*appsv1.ReplicaSet], events Recorder) Control[*appsv1.ReplicaSet] {
	return Control[*appsv1.ReplicaSet]{writer, events, "replica set"}
}

// Create makes a dependent. A refusal because the namespace is being deleted records no Event.
func (c Control[T]) Create(ctx context.Context, owner Object, obj T) (T, error) {
	created, err := c.writer.Create(ctx, obj)
	switch {
	case err == nil:
		c.events.Event(owner, corev1.EventTypeNormal, SuccessfulCreate, fmt.Sprintf("Created %s: %s", c.noun, created.GetName()))
	case ctx.Err() == nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		c.events.Event(owner, corev1.EventTypeWarning, FailedCreate, fmt.Sprintf("Error creating: %v", err))
	}
	return created, err
}

// Delete removes a dependent. It is no error if the dependent has gone already.
func (c Control[T]) Delete(ctx context.Context, owner Object, obj T) error {
	err := c.writer.Delete(ctx, obj)
	switch {
	case err == nil:
		c.events.Event(owner, corev1.EventTypeNormal, SuccessfulDelete, fmt.Sprintf("Deleted %s: %s", c.noun, obj.GetName()))
	case apierrors.IsNotFound(err):
		return nil
	case ctx.Err() == nil && !apierrors.IsConflict(err):
		c.events.Event(owner, corev1.EventTypeWarning, FailedDelete, fmt.Sprintf("Cannot delete %s %s: %v", c.noun, obj.GetName(), err))
	}
	return err
}

// NewPod returns a pod made from the template, controlled by the owner and with a name to be generated from the owner's.
func NewPod(template *corev1.PodTemplateSpec, owner metav1.Object, ownerKind schema.GroupVersionKind) *corev1.Pod {
	prefix := owner.GetName() + "-"
	if len(validation.NameIsDNSSubdomain(prefix, true)) > 0 {
		prefix = owner.GetName()
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       owner.GetNamespace(),
			GenerateName:    prefix,
			Labels:          maps.Clone(template.Labels),
			Annotations:     maps.Clone(template.Annotations),
			Finalizers:      slices.Clone(template.Finalizers),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, ownerKind)},
		},
		Spec: *template.Spec.DeepCopy(),
	}
}
