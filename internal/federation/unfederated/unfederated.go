// Package unfederated warns of objects that ask to be federated and that propagation never sees: those of a kind that
// is not federated, and those whose label has a value that means nothing.
//
// It takes one watch of metadata for each kind, up to a limit, and none until a Namespace is enabled.
package unfederated

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// setupKey has no kind, so it is no object's.
var setupKey = loop.Key{Name: "setup"}

// Controller records the warnings.
func Controller(s Settings) loop.Controller {
	watched := rbac.Discovered{Verbs: []string{rbac.List, rbac.Watch}, Wants: s.wants}
	return loop.Controller{
		Name: "federation-opt-in-controller", Family: loop.Federation, Partition: loop.Singleton,
		Summary: "Warns of objects that opt in to federation and are of a kind that is not federated",
		Events:  true, Advisory: true,
		Watches:    []loop.Watch{loop.On(kind.Namespace.Metadata(), (*controller).namespaceChanged)},
		Discovered: []rbac.Discovered{watched},
		New: func(env *loop.Env) (loop.Syncer, error) {
			env.OnDiscovery(func(*discovery.Snapshot) { env.Wake(setupKey) })
			env.Wake(setupKey)
			return &controller{Settings: s, env: env, watched: watched, namespaces: loop.Cached(env, kind.Namespace.Metadata())}, nil
		},
	}
}

type controller struct {
	Settings
	env        *loop.Env
	watched    rbac.Discovered
	namespaces cache.View[kind.Object]

	// watches are used by the name of their resource. names has those, and belongs to setupKey.
	watches reconcile.WatchSet[kind.Source, string, watch]
	names   sets.Set[string]
}

type watch struct {
	*loop.Dynamic[kind.Object]
	resource kind.Resource
}

func keyOf(r kind.Resource, obj kind.Object) loop.Key {
	return loop.Key{Kind: r.String(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (c *controller) namespaceChanged(change loop.Change[kind.Object]) {
	values := sets.New[string]()
	for _, ns := range change.Both() {
		values.Insert(ns.GetLabels()[v1alpha1.FederateLabel])
	}
	cameOrWentLabelled := (change.Added() || change.Deleted()) && !values.Has("")
	if len(values) == 1 && !cameOrWentLabelled {
		return
	}
	change.Wake(setupKey)
	for _, w := range c.watches.All() {
		for _, obj := range w.In(change.Object().GetName()) {
			change.Wake(keyOf(w.resource, obj))
		}
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	if key == setupKey {
		c.setUp()
		return nil
	}
	for _, w := range c.watches.UsedBy(key.Kind) {
		obj, ok := w.Get(key.Namespace, key.Name)
		if !ok {
			continue
		}
		if why := c.why(w.resource, obj); why != "" {
			c.env.EventOnce(ctx, subject(w.resource, obj), corev1.EventTypeWarning, "NotFederated", why)
		}
	}
	return nil
}

func (c *controller) why(r kind.Resource, obj kind.Object) string {
	namespace := func(name string) metav1.Object {
		ns, _ := c.namespaces.Get("", name)
		return ns
	}
	var namespaceLabel string
	if ns := namespace(kinds.Home(obj, namespace)); ns != nil {
		namespaceLabel = ns.GetLabels()[v1alpha1.FederateLabel]
	}
	return c.explain(r, obj, namespaceLabel)
}

// subject names an object for an Event. Cached metadata does not say what kind it is of.
func subject(r kind.Resource, obj kind.Object) kind.Object {
	named := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()}}
	named.SetGroupVersionKind(r.GroupVersionKind())
	return named
}

// setUp starts and stops the watches.
func (c *controller) setUp() {
	enabled, wholesale := c.Dedicated, c.Dedicated
	for _, ns := range c.namespaces.All() {
		value := ns.GetLabels()[v1alpha1.FederateLabel]
		enabled = enabled || value != ""
		wholesale = wholesale || value == v1alpha1.FederateAll
	}
	var apis []discovery.API
	var left int
	if enabled {
		apis, left = c.choose(c.watched.APIs(c.env.Discovery.Latest(), c.env.Exclude))
	}
	var tooMany error
	if left > 0 {
		tooMany = fmt.Errorf("at most %d are watched, so objects of the last %d opt in unnoticed; the slice's exclude can make room", maxWatches, left)
	}
	c.env.Degrade("kinds", tooMany)

	names := sets.New[string]()
	for _, api := range apis {
		selected := kind.Metadata(api.Resource).Only(kind.Scope{Labels: c.selector(api.Resource, wholesale)})
		names.Insert(api.String())
		c.watches.Use(api.String(), selected.Source(), func() watch { return c.start(api.Resource, selected) })
		c.watches.KeepOnly(api.String(), selected.Source())
	}
	for name := range c.names.Difference(names) {
		c.watches.Release(name)
	}
	c.names = names
}

func (c *controller) start(r kind.Resource, selected kind.Of[kind.Object]) watch {
	return watch{resource: r, Dynamic: loop.Start(c.env.Cluster, selected, func(change loop.Change[kind.Object]) {
		for _, obj := range change.Both() {
			if c.why(r, obj) != "" {
				change.Wake(keyOf(r, obj))
			}
		}
	}, nil)}
}
