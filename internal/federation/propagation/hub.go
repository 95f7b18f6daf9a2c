package propagation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// hubKind is one federated kind on the hub.
type hubKind struct {
	kinds.Kind
	name      string
	resource  kind.Resource
	api       client.Objects[*kinds.Object]
	hasStatus bool
	// follower marks a kind whose objects are federated only as dependencies.
	follower bool
	// watches have no object in common, but for the moment in which one moves between them.
	watches []*loop.Dynamic[*kinds.Object]
	// names watches the metadata of all its objects, from when a dependency is first looked for. It is nil if watches has them all.
	names func() *loop.Dynamic[kind.Object]
}

func (c *controller) watchKind(api discovery.API) *hubKind {
	name, whole := api.String(), kind.Unstructured(api.Resource)
	k := &hubKind{
		Kind: kinds.For(name), name: name, resource: api.Resource, api: client.For(c.env.Client, whole),
		hasStatus: slices.Contains(api.Subresources, "status"), follower: !slices.Contains(c.Resources, name),
	}
	var selectors []string
	switch {
	case k.follower:
		selectors = []string{kinds.HeldLabel}
	case c.Dedicated:
		selectors = []string{""}
	default:
		selectors = []string{v1alpha1.FederateLabel + "=true", kinds.HeldLabel + "," + v1alpha1.FederateLabel + "!=true"}
	}
	for _, selector := range selectors {
		changed := func(change loop.Change[*kinds.Object]) { c.hubChanged(k, change) }
		k.watches = append(k.watches, loop.Start(c.env.Cluster, whole.Only(kind.Scope{Labels: selector}), changed, c.wakeSetup))
	}
	if selectors[0] != "" {
		k.names = sync.OnceValue(func() *loop.Dynamic[kind.Object] {
			return loop.Start(c.env.Cluster, kind.Metadata(api.Resource), func(change loop.Change[kind.Object]) {
				if key := k.key(change.Object()); len(c.world.Load().dependents(key)) > 0 {
					change.Wake(key)
				}
			}, nil)
		})
	}
	return k
}

func (k *hubKind) key(obj kind.Object) loop.Key {
	return loop.Key{Kind: k.name, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (k *hubKind) err() (err error) {
	for _, w := range k.watches {
		err = cmp.Or(err, w.Err())
	}
	return err
}

func (k *hubKind) stop() {
	for _, w := range k.watches {
		w.Stop()
	}
}

// get returns the newest state of an object, or nil.
func (k *hubKind) get(namespace, name string) (newest *kinds.Object) {
	if k == nil {
		return nil
	}
	for _, w := range k.watches {
		if obj, ok := w.Get(namespace, name); ok && (newest == nil || kind.Version(obj.GetResourceVersion()) > kind.Version(newest.GetResourceVersion())) {
			newest = obj
		}
	}
	return newest
}

// find returns what a query gives in each of the watches.
func (k *hubKind) find(query func(cache.View[*kinds.Object]) []*kinds.Object) (found []*kinds.Object) {
	if k == nil {
		return nil
	}
	for _, w := range k.watches {
		found = append(found, query(w.View)...)
	}
	return found
}

func (k *hubKind) in(namespace string) []*kinds.Object {
	return k.find(func(v cache.View[*kinds.Object]) []*kinds.Object { return v.In(namespace) })
}

func (k *hubKind) by(index *cache.Index[*kinds.Object], value string) []*kinds.Object {
	return k.find(func(v cache.View[*kinds.Object]) []*kinds.Object { return v.By(index, value) })
}

// fetch reads a dependency that no watch holds the body of. It returns nil if there is none.
func (k *hubKind) fetch(ctx context.Context, key loop.Key) (*kinds.Object, error) {
	if _, exists := k.names().Get(key.Namespace, key.Name); !exists {
		return nil, nil
	}
	obj, err := k.api.Get(ctx, key.Namespace, key.Name)
	return obj, client.IgnoreGone(err)
}

func held(obj kind.Object) bool {
	return reconcile.HasFinalizer(obj, v1alpha1.FederationFinalizer)
}

// recordOf returns the record of an object that federation holds. On any other it may have been pasted.
func recordOf(obj *kinds.Object) placement.Record {
	if !held(obj) {
		return placement.Record{}
	}
	record, _ := placement.ReadRecord(obj.GetAnnotations()) // Its own sync reports that, and replaces it.
	return record
}

func isDependency(resource string) bool {
	return resource == kinds.ConfigMaps || resource == kinds.Secrets || resource == kinds.ServiceAccounts
}

// dependencies returns the keys of what follows an object.
func dependencies(obj *kinds.Object) (keys []loop.Key) {
	for _, need := range recordOf(obj).Needs {
		resource, name, _ := strings.Cut(need, "/")
		if isDependency(resource) {
			keys = append(keys, loop.Key{Kind: resource, Namespace: obj.GetNamespace(), Name: name})
		}
	}
	return keys
}

var byDependency = &cache.Index[*kinds.Object]{Values: func(obj *kinds.Object) (values []string) {
	for _, key := range dependencies(obj) {
		values = append(values, key.String())
	}
	return values
}}

// dependents returns the workloads that the object follows.
func (w *world) dependents(key loop.Key) (found []*kinds.Object) {
	for _, k := range w.kinds {
		if k.Workload() {
			found = append(found, k.by(byDependency, key.String())...)
		}
	}
	return found
}

func targetID(namespace, kindName, name string) string {
	return namespace + "/" + kindName + "/" + name
}

var byTarget = &cache.Index[*kinds.Object]{Values: func(hpa *kinds.Object) []string {
	return []string{targetID(hpa.GetNamespace(), kinds.Text(hpa, "spec", "scaleTargetRef", "kind"), kinds.Text(hpa, "spec", "scaleTargetRef", "name"))}
}}

// autoscalersOf returns those that name the object, sorted.
func (w *world) autoscalersOf(obj *kinds.Object) []*kinds.Object {
	found := w.kinds[kinds.Autoscalers].by(byTarget, targetID(obj.GetNamespace(), obj.GetKind(), obj.GetName()))
	slices.SortFunc(found, func(a, b *kinds.Object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return found
}

// targetOf returns what an autoscaler scales, if that is watched.
func (w *world) targetOf(hpa *kinds.Object) (*hubKind, *kinds.Object) {
	for _, k := range w.kinds {
		if k.resource.Kind == kinds.Text(hpa, "spec", "scaleTargetRef", "kind") {
			return k, k.get(hpa.GetNamespace(), kinds.Text(hpa, "spec", "scaleTargetRef", "name"))
		}
	}
	return nil, nil
}

func (c *controller) hubChanged(k *hubKind, change loop.Change[*kinds.Object]) {
	w := c.world.Load()
	change.Wake(k.key(change.Object()))
	for _, obj := range change.Both() {
		for _, key := range dependencies(obj) {
			change.Wake(key)
		}
		for _, hpa := range w.autoscalersOf(obj) {
			change.Wake(w.kinds[kinds.Autoscalers].key(hpa))
		}
		if k.name != kinds.Autoscalers {
			continue
		}
		if targetKind, target := w.targetOf(obj); target != nil {
			change.Wake(targetKind.key(target))
		}
	}
	if ns, ok := c.namespaces.Get("", change.Object().GetNamespace()); ok && ns.GetDeletionTimestamp() != nil {
		change.Wake(loop.Key{Kind: kinds.Namespaces, Name: ns.GetName()})
	}
}

func (c *controller) wakeKind(k *hubKind) {
	for _, obj := range k.find(cache.View[*kinds.Object].All) {
		c.env.Wake(k.key(obj))
		for _, key := range dependencies(obj) {
			c.env.Wake(key)
		}
	}
}

// policyNamespace returns where the policies for objects of a namespace, or of none, are.
func policyNamespace(namespace string) string { return cmp.Or(namespace, member.Namespace) }

func (c *controller) policyChanged(change loop.Change[*v1alpha1.PlacementPolicy]) {
	namespace := change.Object().Namespace
	if namespace == policyNamespace("") {
		namespace = ""
	}
	for _, k := range c.world.Load().kinds {
		for _, obj := range k.in(namespace) {
			if obj.GetAnnotations()[v1alpha1.PolicyAnnotation] == change.Object().Name {
				change.Wake(k.key(obj))
			}
		}
	}
}

func (c *controller) namespaceChanged(change loop.Change[kind.Object]) {
	if change.Deleted() || !change.Added() && maps.Equal(change.Old.GetLabels(), change.New.GetLabels()) {
		return
	}
	for _, k := range c.world.Load().kinds {
		for _, obj := range k.in(change.New.GetName()) {
			change.Wake(k.key(obj))
		}
	}
}
