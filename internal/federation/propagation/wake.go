package propagation

import (
	"maps"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
	"github.com/flyball-io/flyball/kit"
)

func (c *controller) hubChanged(k *hubKind, change loop.Change[*kinds.Object]) {
	snap := c.snapshot.Load()
	change.Wake(k.key(change.Object()))
	k.wakeFollowers(change)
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
	if w := k.startedMetadata.Load(); w != nil {
		for _, obj := range w.All() {
			if c.isNewlyImplied(k, obj) {
				c.env.Wake(k.key(obj))
			}
		}
	}
}

func (c *controller) policyChanged(change loop.Change[*v1alpha1.PlacementPolicy]) {
	policy := change.Object()
	names := func(obj kind.Object) bool { return obj.GetAnnotations()[v1alpha1.PolicyAnnotation] == policy.Name }
	namespace := policy.Namespace
	if namespace == placement.PolicyNamespace("") {
		namespace = ""
		for _, ns := range kit.Filter(c.namespaces.All(), names) {
			c.wakeBelongings(ns.GetName(), change.Wake)
		}
	}
	for _, k := range c.snapshot.Load().kinds {
		for _, obj := range kit.Filter(c.candidates(k, namespace), names) {
			change.Wake(k.key(obj))
		}
	}
}

// namespaceRules returns all that a Namespace says about its contents.
func namespaceRules(ns kind.Object) map[string]string {
	rules := map[string]string{v1alpha1.FederateLabel: ns.GetLabels()[v1alpha1.FederateLabel]}
	maps.Copy(rules, ns.GetAnnotations())
	rules["misplaced"] = placement.MisplacedPolicy(ns)
	for _, ownState := range []string{placement.RecordAnnotation, kinds.RevisionsAnnotation, kinds.MembersAnnotation} {
		delete(rules, ownState)
	}
	return rules
}

func (c *controller) namespaceChanged(change loop.Change[kind.Object]) {
	if change.Deleted() {
		return
	}
	if !change.Added() && maps.Equal(namespaceRules(change.Old), namespaceRules(change.New)) {
		return
	}
	c.wakeTakeAll(change.New)
	c.wakeBelongings(change.New.GetName(), change.Wake)
}

// wakeBelongings wakes the objects whose rules depend on a Namespace.
func (c *controller) wakeBelongings(namespace string, wake func(loop.Key)) {
	for _, k := range c.snapshot.Load().kinds {
		if k.name == kinds.Namespaces {
			continue
		}
		where := ""
		if k.resource.Namespaced {
			where = namespace
		}
		for _, obj := range c.candidates(k, where) {
			if c.homeOf(k, obj) == namespace {
				wake(k.key(obj))
			}
		}
	}
}

// candidates returns the objects of a namespace that are federated or ask to be, if only through their Namespace.
func (c *controller) candidates(k *hubKind, namespace string) (found []kind.Object) {
	for _, obj := range k.in(namespace) {
		found = append(found, obj)
	}
	if w := k.startedMetadata.Load(); w != nil {
		found = append(found, kit.Filter(w.In(namespace), func(obj kind.Object) bool { return c.isNewlyImplied(k, obj) })...)
	}
	return found
}
