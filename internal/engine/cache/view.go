package cache

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// View reads a store's objects as T. Results are in no order, and shared: copy one before changing it.
// The zero View is empty.
type View[T kind.Object] struct{ store *Store }

// NewView returns a view of a store whose objects are of type T.
func NewView[T kind.Object](store *Store) View[T] { return View[T]{store} }

// Get returns the named object.
func (v View[T]) Get(namespace, objectName string) (obj T, ok bool) {
	if v.store != nil {
		obj, ok = v.store.get(name{namespace, objectName}).(T)
	}
	return obj, ok
}

// All returns every object.
func (v View[T]) All() []T {
	if v.store == nil {
		return nil
	}
	v.store.mu.RLock()
	defer v.store.mu.RUnlock()
	all := make([]T, 0, v.store.count)
	for _, objects := range v.store.objects {
		for _, obj := range objects {
			all = append(all, obj.(T))
		}
	}
	return all
}

// In returns the objects of one namespace.
func (v View[T]) In(namespace string) []T {
	if v.store == nil {
		return nil
	}
	v.store.mu.RLock()
	defer v.store.mu.RUnlock()
	found := make([]T, 0, len(v.store.objects[namespace]))
	for _, obj := range v.store.objects[namespace] {
		found = append(found, obj.(T))
	}
	return found
}

// Index files objects under values. Make one per package, not per call: a store builds it on first
// use and maintains it from then on.
type Index[T kind.Object] struct{ Values func(T) []string }

// By returns the objects that the index files under the value.
func (v View[T]) By(ix *Index[T], value string) []T {
	return v.lookup(indexID{custom: ix}, func(obj kind.Object) []string { return ix.Values(obj.(T)) }, value)
}

// Claimable returns, from one moment, the objects in the owner's namespace that it controls and those
// that nothing controls and the selector matches.
func (v View[T]) Claimable(owner metav1.Object, selector labels.Selector) []T {
	var found []T
	orphans := owner.GetNamespace() + "/"
	for _, obj := range v.lookup(indexID{controller: true}, controllerOf, orphans, orphans+string(owner.GetUID())) {
		if metav1.GetControllerOfNoCopy(obj) != nil || selector.Matches(labels.Set(obj.GetLabels())) {
			found = append(found, obj)
		}
	}
	return found
}

// ControlledBy returns the objects in the owner's namespace that it controls.
func (v View[T]) ControlledBy(owner metav1.Object) []T {
	return v.lookup(indexID{controller: true}, controllerOf, owner.GetNamespace()+"/"+string(owner.GetUID()))
}

func controllerOf(obj kind.Object) []string {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return []string{obj.GetNamespace() + "/" + string(ref.UID)}
	}
	return []string{obj.GetNamespace() + "/"}
}

// Select returns a namespace's objects that match. It scans only those with the rarest label that the
// selector demands a value for.
func (v View[T]) Select(namespace string, selector labels.Selector) []T {
	requirements, selectable := selector.Requirements()
	if !selectable || v.store == nil {
		return nil
	}
	var best struct {
		id     indexID
		values []string
		size   int
	}
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		id := indexID{label: r.Key()}
		size := 0
		var values []string
		for value := range r.Values() {
			values = append(values, namespace+"/"+value)
			size += v.store.countIndexed(id, labelOf(r.Key()), namespace+"/"+value)
		}
		if best.values == nil || size < best.size {
			best.id, best.values, best.size = id, values, size
		}
	}
	var candidates []T
	if best.values == nil {
		candidates = v.In(namespace)
	} else {
		candidates = v.lookup(best.id, labelOf(best.id.label), best.values...)
	}
	found := candidates[:0]
	for _, obj := range candidates {
		if selector.Matches(labels.Set(obj.GetLabels())) {
			found = append(found, obj)
		}
	}
	return found
}

func labelOf(key string) func(kind.Object) []string {
	return func(obj kind.Object) []string {
		if value, ok := obj.GetLabels()[key]; ok {
			return []string{obj.GetNamespace() + "/" + value}
		}
		return nil
	}
}

func (v View[T]) lookup(id indexID, file func(kind.Object) []string, values ...string) []T {
	if v.store == nil {
		return nil
	}
	ix := v.store.index(id, file)
	v.store.mu.RLock()
	defer v.store.mu.RUnlock()
	found := make([]T, 0, len(ix.objects[values[0]]))
	for _, value := range values {
		for obj := range ix.objects[value] {
			found = append(found, obj.(T))
		}
	}
	return found
}
