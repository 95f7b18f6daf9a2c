package kind

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// This file has all that the cache does differently for some kinds.

// Trimmer makes the objects of one source small enough to cache. It is for one goroutine.
type Trimmer struct {
	Source Source
	pods   recentPods
}

// Trim drops, in place, what no controller reads. Of the metadata only managedFields goes: a status update writes
// annotations back, so they must stay whole. obj may then share memory with objects that were trimmed before, such as
// cached, which is the cache's object of the same name, or nil.
func (t *Trimmer) Trim(obj, cached Object) {
	obj.SetManagedFields(nil)
	switch obj := obj.(type) {
	case *corev1.Pod:
		trimPod(obj)
		earlier, _ := cached.(*corev1.Pod)
		t.pods.share(obj, earlier)
	case *corev1.Node:
		obj.Status.Images = nil
	case *metav1.PartialObjectMetadata:
		obj.SetGroupVersionKind(t.Source.GroupVersionKind())
	}
}

// SelectableFields returns those of the object's values for field selectors that flyball can tell without the server.
func SelectableFields(obj Object) fields.Set {
	values := fields.Set{"metadata.name": obj.GetName(), "metadata.namespace": obj.GetNamespace()}
	if secret, ok := obj.(*corev1.Secret); ok {
		values["type"] = string(secret.Type)
	}
	return values
}

// Finalized reports whether the object is a Namespace that has lost the finalizers in its spec.
func Finalized(obj Object) bool {
	ns, ok := obj.(*corev1.Namespace)
	return ok && len(ns.Spec.Finalizers) == 0
}
