package loop

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Skip keeps a controller from syncing the keys of some objects, until they stop matching. The zero value skips none.
type Skip struct {
	// Kind is the one whose objects the keys name. The controller must watch it.
	Kind kind.Any
	// If is set by the catalog, not by the controller. ns is the object's Namespace if the controller watches their
	// metadata, and otherwise nil.
	If func(obj, ns metav1.Object) bool
	// Unless, if set, picks objects that the controller must sync all the same.
	Unless func(metav1.Object) bool
}

// namespaceLag bounds how long a new object waits for the watch to show its Namespace. An older one may have outlived that.
const namespaceLag = time.Minute

func (s Skip) matches(obj, ns metav1.Object) bool {
	exempt := s.Unless != nil && s.Unless(obj)
	return !exempt && s.If(obj, ns)
}

// skipStores returns the controller's watches of the kind that it may skip, and of Namespaces. Either may be nil.
func (e *Env) skipStores() (objects, namespaces *cache.Store) {
	if e.runner.Skip.If == nil {
		return nil, nil
	}
	return e.Store(e.runner.Skip.Kind), e.Store(kind.Namespace.Metadata())
}

func (e *Env) skips(key Key) bool {
	objects, namespaces := e.skipStores()
	obj, ok := cache.NewView[kind.Object](objects).Get(key.Namespace, key.Name)
	if !ok || key.Kind != "" {
		return false
	}
	ns, known := cache.NewView[kind.Object](namespaces).Get("", key.Namespace)
	if left := namespaceLag - time.Since(obj.GetCreationTimestamp().Time); namespaces != nil && !known && left > 0 {
		e.Poll(key, left)
		return true
	}
	return e.runner.Skip.matches(obj, ns)
}

// watchSkipped wakes a key that is no longer skipped, which the controller's own handler may see no cause to.
func (e *Env) watchSkipped() {
	objects, namespaces := e.skipStores()
	if objects == nil {
		return
	}
	skip := e.runner.Skip.matches
	objects.Subscribe(e.ctx, func(old, current kind.Object, _ bool) {
		if old == nil || current == nil {
			return
		}
		ns, _ := cache.NewView[kind.Object](namespaces).Get("", current.GetNamespace())
		if skip(old, ns) && !skip(current, ns) {
			e.Wake(KeyOf(current))
		}
	})
	if namespaces == nil {
		return
	}
	namespaces.Subscribe(e.ctx, func(old, current kind.Object, replay bool) {
		if replay || current == nil {
			return
		}
		for _, obj := range cache.NewView[kind.Object](objects).In(current.GetName()) {
			if (old == nil || skip(obj, old)) && !skip(obj, current) {
				e.Wake(KeyOf(obj))
			}
		}
	})
}
