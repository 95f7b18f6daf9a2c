package loop

import (
	"slices"
	"time"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// undecodableRecheck is how often a key that waits for an undecodable object looks at the cache again.
const undecodableRecheck = 2 * time.Second

// awaitsUndecodable reports whether the key must not be synced yet, and if so asks for a later sync. An object that has
// never been decoded is missing from the cache, and a sync that took it for deleted could delete or repeat something.
func (e *Env) awaitsUndecodable(key Key) bool {
	for _, w := range e.runner.Watches {
		store := e.stores[w.source]
		if store == nil || w.toleratesMissing {
			continue
		}
		if slices.ContainsFunc(cache.NewView[kind.Object](store).Missing(), func(obj kind.Object) bool { return w.concerns(obj, key) }) {
			e.WakeAfter(key, undecodableRecheck)
			return true
		}
	}
	return false
}

// concerns reports whether the sync of the key could depend on this object of the watch.
func (w Watch) concerns(obj kind.Object, key Key) bool {
	if w.self {
		return KeyOf(obj) == key
	}
	return obj.GetNamespace() == "" || key.Namespace == "" || obj.GetNamespace() == key.Namespace
}
