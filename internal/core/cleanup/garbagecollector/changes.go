package garbagecollector

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// ownerLag is how long a new dependent gives its owner to arrive by another watch, which saves a live read.
const ownerLag = 200 * time.Millisecond

func (c *collector) objectChanged(w *watch, change loop.Change[kind.Object]) {
	var before, after []metav1.OwnerReference
	if !change.Added() {
		before = change.Old.GetOwnerReferences()
	}
	if !change.Deleted() {
		after = change.New.GetOwnerReferences()
	}
	relinked := !slices.EqualFunc(before, after, sameReference)
	obj := object{change.Object(), w}
	if !relinked && !change.Deleted() && obj.GetDeletionTimestamp() == nil {
		return
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if w.state == stopped {
		return
	}
	if relinked {
		c.graph.relink(obj.key(), before, after)
		for _, ref := range slices.Concat(before, after) {
			// The review below parks it again if need be.
			delete(c.parked[ownerKind(ref).GroupKind()], obj.key())
			if l := c.leaving[ref.UID]; l != nil {
				change.Wake(l.key)
			}
		}
	}
	switch {
	case change.Deleted():
		c.ownerDeleted(obj, change)
	case obj.GetDeletionTimestamp() != nil:
		c.ownerTerminating(obj, change)
	default:
		switch c.review(obj) {
		case living:
		case unseen:
			change.WakeAfter(obj.key(), ownerLag)
		default:
			change.Wake(obj.key())
		}
	}
}

func sameReference(a, b metav1.OwnerReference) bool {
	return a.UID == b.UID && a.Name == b.Name && a.Kind == b.Kind && a.APIVersion == b.APIVersion && blocks(a) == blocks(b)
}

func (c *collector) ownerDeleted(owner object, change loop.Change[kind.Object]) {
	delete(c.leaving, owner.GetUID())
	n := c.graph[owner.GetUID()]
	if n == nil {
		return
	}
	n.deleted, n.deletedFrom = true, owner.GetNamespace()
	for dependent := range c.graph.dependents(owner) {
		change.Wake(dependent)
	}
}

func (c *collector) ownerTerminating(owner object, change loop.Change[kind.Object]) {
	finalizer := awaited(owner)
	if finalizer == "" {
		delete(c.leaving, owner.GetUID())
		return
	}
	if l := c.leaving[owner.GetUID()]; l == nil || l.finalizer != finalizer {
		c.leaving[owner.GetUID()] = &leaver{key: owner.key(), finalizer: finalizer}
	}
	change.Wake(owner.key())
}

// wakeDependents needs mu.
func (c *collector) wakeDependents(owner kind.Object) {
	for dependent := range c.graph.dependents(owner) {
		c.env.Wake(dependent)
	}
}

// wakeLeavers needs mu.
func (c *collector) wakeLeavers() {
	for _, l := range c.leaving {
		// A dependent whose kind's watch has only now caught up may have been passed over.
		l.announced = false
		c.env.Wake(l.key)
	}
}
