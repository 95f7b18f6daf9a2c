package propagation

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// hubKind is one federated kind on the hub.
type hubKind struct {
	kinds.Kind
	name      string
	resource  kind.Resource
	api       client.Objects[*kinds.Object]
	hasStatus bool
	// dependencyOnly marks a kind whose objects are federated only when a workload needs them.
	dependencyOnly bool
	byClaim        *cache.Index[*kinds.Object]
	// watches select different objects. An object whose labels change is in two of them for a moment.
	watches []*loop.Dynamic[*kinds.Object]
	// metadata watches all objects of the kind, from when one without a label is first looked for. It is nil if watches has them all.
	metadata        func() *loop.Dynamic[kind.Object]
	startedMetadata atomic.Pointer[loop.Dynamic[kind.Object]]
}

func (c *controller) watchKind(api discovery.API) *hubKind {
	name := api.String()
	whole := kind.Unstructured(api.Resource)
	k := &hubKind{
		Kind: kinds.For(name), name: name, resource: api.Resource, api: client.For(c.env.Client, whole),
		hasStatus: slices.Contains(api.Subresources, "status"), dependencyOnly: !slices.Contains(c.Resources, name),
	}
	k.byClaim = k.indexByClaim()
	var selectors []string
	switch {
	case k.dependencyOnly:
		selectors = []string{kinds.HeldLabel}
	case c.Dedicated:
		selectors = []string{""}
	case name == kinds.Namespaces:
		selectors = []string{v1alpha1.FederateLabel + " in (true,all)", kinds.HeldLabel + "," + v1alpha1.FederateLabel + " notin (true,all)"}
	default:
		selectors = []string{v1alpha1.FederateLabel + "=true", kinds.HeldLabel + "," + v1alpha1.FederateLabel + "!=true"}
	}
	for _, selector := range selectors {
		changed := func(change loop.Change[*kinds.Object]) { c.hubChanged(k, change) }
		k.watches = append(k.watches, loop.Start(c.env.Cluster, whole.Only(kind.Scope{Labels: selector}), changed, c.wakeSetup))
	}
	if selectors[0] != "" {
		k.metadata = sync.OnceValue(func() *loop.Dynamic[kind.Object] {
			w := loop.Start(c.env.Cluster, kind.Metadata(api.Resource), func(change loop.Change[kind.Object]) {
				if key := k.key(change.Object()); len(c.snapshot.Load().dependents(key)) > 0 || c.isNewlyImplied(k, change.Object()) {
					change.Wake(key)
				}
			}, nil)
			k.startedMetadata.Store(w)
			return w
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
	if w := k.startedMetadata.Load(); w != nil {
		w.Stop()
	}
}

// get returns the newest state of an object, or nil. Like the other reads, it takes a nil kind for one without objects.
func (k *hubKind) get(namespace, name string) (newest *kinds.Object) {
	if k == nil {
		return nil
	}
	for _, w := range k.watches {
		obj, ok := w.Get(namespace, name)
		if !ok {
			continue
		}
		if newest == nil || kind.Version(obj.GetResourceVersion()) > kind.Version(newest.GetResourceVersion()) {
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

// fetch reads an object that no watch holds the body of. It returns nil if there is none.
func (k *hubKind) fetch(ctx context.Context, key loop.Key) (*kinds.Object, error) {
	if _, exists := k.metadata().Get(key.Namespace, key.Name); !exists {
		return nil, nil
	}
	obj, err := k.api.Get(ctx, key.Namespace, key.Name)
	return obj, client.IgnoreGone(err)
}
