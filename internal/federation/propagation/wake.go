package propagation

import (
	"cmp"
	"maps"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
)

func (c *controller) hubChanged(k *hubKind, change loop.Change[*kinds.Object]) {
	snap := c.snapshot.Load()
	change.Wake(k.key(change.Object()))
	if k.holdsOthers() {
		snap.wakeInUse(change)
	}
	if k.Serves() {
		snap.wakeFronts(k, change)
	}
	for _, obj := range change.Both() {
		for _, key := range dependencies(obj) {
			change.Wake(key)
		}
		for _, key := range append(k.claimsOf(obj), k.runsOf(obj)...) {
			change.Wake(key)
		}
		for _, hpa := range snap.autoscalersOf(obj) {
			change.Wake(snap.kinds[kinds.Autoscalers].key(hpa))
		}
		if k.name != kinds.Autoscalers {
			continue
		}
		if targetKind, target := snap.targetOf(obj); target != nil {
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

// policyNamespace returns the namespace that holds the policies for objects of this one. "" stands for cluster-scoped objects.
func policyNamespace(namespace string) string { return cmp.Or(namespace, member.Namespace) }

func (c *controller) policyChanged(change loop.Change[*v1alpha1.PlacementPolicy]) {
	namespace := change.Object().Namespace
	if namespace == policyNamespace("") {
		namespace = ""
	}
	for _, k := range c.snapshot.Load().kinds {
		for _, obj := range k.in(namespace) {
			if obj.GetAnnotations()[v1alpha1.PolicyAnnotation] == change.Object().Name {
				change.Wake(k.key(obj))
			}
		}
	}
}

func (c *controller) namespaceChanged(change loop.Change[kind.Object]) {
	if change.Deleted() {
		return
	}
	if !change.Added() && maps.Equal(change.Old.GetLabels(), change.New.GetLabels()) {
		return
	}
	for _, k := range c.snapshot.Load().kinds {
		for _, obj := range k.in(change.New.GetName()) {
			change.Wake(k.key(obj))
		}
	}
}
