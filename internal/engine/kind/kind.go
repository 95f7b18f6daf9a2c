// Package kind names API resources and the Go types that they are read into.
package kind

import (
	"fmt"
	"strconv"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// Scheme knows the built-in types, and those added by Define. It is written only while packages initialise.
var Scheme = clientgoscheme.Scheme

// Object is any API object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Resource is one version of an API resource.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// GroupVersionKind returns the type of the resource's objects.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return r.GroupVersion().WithKind(r.Kind)
}

// String gives the name that kubectl takes, such as "deployments.apps".
func (r Resource) String() string { return r.GroupResource().String() }

// Form is how objects travel and are held.
type Form uint8

// The forms.
const (
	// Protobuf objects are Go structs, sent as protobuf.
	Protobuf Form = iota
	// JSON objects are Go structs, sent as JSON, as custom resources must be.
	JSON
	// MetadataOnly objects have nothing but their metadata.
	MetadataOnly
	// Untyped objects are whole, in maps.
	Untyped
)

func (f Form) String() string { return [...]string{"typed", "typed", "metadata", "unstructured"}[f] }

// Source is everything that tells one watch from another.
type Source struct {
	Resource
	Form Form
	// Namespace, Labels and Fields narrow the watch. Empty means all.
	Namespace, Labels, Fields string
	// Scale addresses the objects' scale subresource.
	Scale bool
}

// Scoped reports whether the source leaves out any of the resource's objects.
func (s Source) Scoped() bool { return s.Namespace != "" || s.Labels != "" || s.Fields != "" }

// New returns an empty object of the source's form.
func (s Source) New() Object {
	switch {
	case s.Scale:
		return &autoscalingv1.Scale{}
	case s.Form == MetadataOnly:
		return &metav1.PartialObjectMetadata{}
	case s.Form == Untyped:
		return &unstructured.Unstructured{}
	}
	return registered(s.GroupVersionKind()).(Object)
}

// NewList returns an empty list of the source's form.
func (s Source) NewList() runtime.Object {
	switch s.Form {
	case MetadataOnly:
		return &metav1.PartialObjectMetadataList{}
	case Untyped:
		return &unstructured.UnstructuredList{}
	default:
		return registered(s.GroupVersion().WithKind(s.Kind + "List"))
	}
}

func registered(gvk schema.GroupVersionKind) runtime.Object {
	obj, err := Scheme.New(gvk)
	utilruntime.Must(err) // Typed sources are made only by Define, from the scheme.
	return obj
}

// Any is a kind, whatever its Go type.
type Any interface{ Source() Source }

// Of is a kind whose objects are read as T.
type Of[T Object] interface {
	Any
	holds(T)
}

// Trimmed is a kind that the cache holds only part of. It can be patched, but not updated.
type Trimmed[T Object] struct{ source Source }

// Whole is a kind that the cache holds all of, so that a cached object can be updated.
type Whole[T Object] struct{ Trimmed[T] }

// Source returns the kind's watch.
func (k Trimmed[T]) Source() Source { return k.source }

func (Trimmed[T]) holds(T) {}

// Metadata returns the same objects, reduced to their metadata.
func (k Trimmed[T]) Metadata() Trimmed[Object] {
	k.source.Form = MetadataOnly
	return Trimmed[Object](k)
}

// Scope narrows a watch. Empty fields mean all.
type Scope struct{ Namespace, Labels, Fields string }

// Only narrows the kind to the objects in scope.
func (k Trimmed[T]) Only(scope Scope) Trimmed[T] {
	k.source.Namespace, k.source.Labels, k.source.Fields = scope.Namespace, scope.Labels, scope.Fields
	return k
}

// Only narrows the kind to the objects in scope.
func (k Whole[T]) Only(scope Scope) Whole[T] { return Whole[T]{k.Trimmed.Only(scope)} }

// Whether a resource lives in namespaces.
const (
	Namespaced    = true
	ClusterScoped = false
)

// Define names the resource of a Go type. Call it only to initialise a package's variables, and pass
// the type's AddToScheme unless client-go has it. Custom resources take the form JSON.
func Define[S any, T interface {
	*S
	Object
}](resource string, namespaced bool, form Form, register ...func(*runtime.Scheme) error) Whole[T] {
	for _, add := range register {
		utilruntime.Must(add(Scheme))
	}
	kinds, _, err := Scheme.ObjectKinds(T(new(S)))
	if err != nil {
		panic(fmt.Errorf("define %s: %w", resource, err))
	}
	r := Resource{GroupVersionResource: kinds[0].GroupVersion().WithResource(resource), Kind: kinds[0].Kind, Namespaced: namespaced}
	return Whole[T]{Trimmed[T]{Source{Resource: r, Form: form}}}
}

// Metadata returns a kind for the metadata of any resource's objects.
func Metadata(r Resource) Trimmed[Object] {
	return Trimmed[Object]{Source{Resource: r, Form: MetadataOnly}}
}

// Unstructured returns a kind for any resource's whole objects.
func Unstructured(r Resource) Whole[*unstructured.Unstructured] {
	return Whole[*unstructured.Unstructured]{Trimmed[*unstructured.Unstructured]{Source{Resource: r, Form: Untyped}}}
}

// Scale returns a kind for the scale subresource of any resource. It cannot be listed or watched.
func Scale(r Resource) Whole[*autoscalingv1.Scale] {
	return Whole[*autoscalingv1.Scale]{Trimmed[*autoscalingv1.Scale]{Source{Resource: r, Form: JSON, Scale: true}}}
}

// Version parses a resourceVersion. It is 0 where a server's versions cannot be compared.
func Version(resourceVersion string) uint64 {
	v, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0
	}
	return v
}

// Reference identifies an object of any form, for an Event.
func Reference(obj Object) corev1.ObjectReference {
	gvk := obj.GetObjectKind().GroupVersionKind()
	if gvk.Empty() {
		if kinds, _, err := Scheme.ObjectKinds(obj); err == nil {
			gvk = kinds[0]
		}
	}
	return corev1.ObjectReference{
		APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind,
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(),
	}
}
