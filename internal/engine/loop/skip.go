package loop

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Skip keeps a controller from syncing the keys of some objects, until they stop matching. The zero value skips none.
type Skip struct {
	// Kind is the one whose objects the keys name. The controller must watch it.
	Kind kind.Any
	// If is set by the catalog, not by the controller.
	If func(metav1.Object) bool
	// Unless, if set, picks objects that the controller must sync all the same.
	Unless func(metav1.Object) bool
}

func (s Skip) matches(obj metav1.Object) bool {
	exempt := s.Unless != nil && s.Unless(obj)
	return !exempt && s.If(obj)
}

// skipStore returns the controller's watch of the kind that it may skip, or nil.
func (e *Env) skipStore() *cache.Store {
	if e.runner.Skip.If == nil {
		return nil
	}
	return e.stores[e.runner.Skip.Kind.Source()]
}

func (e *Env) skips(key Key) bool {
	obj, ok := cache.NewView[kind.Object](e.skipStore()).Get(key.Namespace, key.Name)
	return ok && key.Kind == "" && e.runner.Skip.matches(obj)
}

// watchSkipped wakes a key that is no longer skipped, which the controller's own handler may see no cause to.
func (e *Env) watchSkipped() {
	if store, skip := e.skipStore(), e.runner.Skip.matches; store != nil {
		store.Subscribe(e.ctx, func(old, current kind.Object, _ bool) {
			if old != nil && current != nil && skip(old) && !skip(current) {
				e.Wake(KeyOf(current))
			}
		})
	}
}
