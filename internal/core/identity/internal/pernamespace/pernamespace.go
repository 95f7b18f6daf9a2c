// Package pernamespace serves the controllers that keep one object of a fixed name in every namespace.
package pernamespace

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// Watches wakes the object's key when its namespace appears, and when it changes itself. objects must be narrowed
// to that name.
func Watches(objects kind.Any, name string) []loop.Watch {
	namespaceChanged := func(_ loop.Syncer, change loop.Change[*corev1.Namespace]) {
		if change.Added() {
			change.Wake(loop.Key{Namespace: change.New.Name, Name: name})
		}
	}
	return []loop.Watch{loop.On(kind.Namespace, namespaceChanged), loop.Self(objects)}
}

// Syncer calls ensure for each namespace that exists and is not being deleted.
func Syncer(env *loop.Env, ensure func(ctx context.Context, namespace string) error) loop.Syncer {
	return syncer{namespaces: loop.Cached(env, kind.Namespace), ensure: ensure}
}

type syncer struct {
	namespaces cache.View[*corev1.Namespace]
	ensure     func(ctx context.Context, namespace string) error
}

func (s syncer) Sync(ctx context.Context, key loop.Key) error {
	if ns, ok := s.namespaces.Get("", key.Namespace); !ok || ns.DeletionTimestamp != nil {
		return nil
	}
	return s.ensure(ctx, key.Namespace)
}
