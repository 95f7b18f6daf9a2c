package checker

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Optional labels a graph's child that its instance may do without.
const Optional = "optional"

// wrongDeletions finds what was deleted although its owner lived, or had asked that it be kept.
func (h *history) wrongDeletions() (found []Violation) {
	for _, r := range h.requests {
		w, ok := WriterOf(r.agent)
		if !ok || r.verb != "delete" || len(r.shown) == 0 {
			continue
		}
		victim := h.byUID[r.shown[0].UID]
		first := victim.reached(r.began)
		if first < 0 || !victim.states[first].staying() {
			continue
		}
		// It is wrong only if it is so in every state that the object may have been deleted from.
		var wrong string
		for _, s := range victim.states[first:] {
			if s.staying() && !s.began.After(r.ended) {
				wrong = h.whyKept(w.Controller, r, victim, s.object)
				if wrong == "" {
					break
				}
			}
		}
		if wrong != "" {
			found = append(found, Violation{OwnerLives, r.run(), fmt.Sprintf("%s by %s: %s", r, w.Controller, wrong)})
		}
	}
	return found
}

// whyKept returns why the controller should have kept the object, if it should.
func (h *history) whyKept(controller string, r *request, victim *life, o *object) string {
	var owners []*life
	switch controller {
	case "garbage-collector-controller":
		if len(o.OwnerReferences) == 0 {
			return "it has no owner"
		}
		for _, ref := range o.OwnerReferences {
			owners = append(owners, h.byUID[ref.UID])
		}
		if !slices.ContainsFunc(owners, func(owner *life) bool { return !owner.orphaned(victim) }) {
			return "its owner was deleted with the orphan policy"
		}
	case "graph-instance":
		if o.Labels[Optional] == "" {
			owners = append(owners, h.byUID[types.UID(o.Labels["kro.run/instance-id"])])
		}
	case propagation:
		owners = filter(h.named(Hub, r.resource, r.namespace, r.name), func(original *life) bool { return !h.unselected(r.cluster, original, r.span) })
	}
	for _, owner := range owners {
		if owner != nil && owner.surely(r.span, (*object).staying) {
			return owner.String() + " lives in " + owner.cluster
		}
	}
	return ""
}

// orphaned reports whether the owner was told to leave its dependents when this one was there already.
func (l *life) orphaned(dependent *life) bool {
	return l != nil && slices.ContainsFunc(l.states, func(s state) bool {
		return !s.staying() && slices.Contains(s.Finalizers, metav1.FinalizerOrphanDependents) && dependent.reached(s.began) >= 0
	})
}
