package checker

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// propagates reports whether the request is one by which federation has changed an object in a member.
func (r *request) propagates() bool {
	w, _ := WriterOf(r.agent)
	return w.Controller == propagation && r.cluster != Hub && r.writes() && len(r.shown) > 0
}

// harmfulMoves finds what federation took from a member too soon, or should never have taken.
func (h *history) harmfulMoves() (found []Violation) {
	for _, r := range h.requests {
		var harm string
		switch {
		case r.cluster != Hub && r.byFlyball() && r.verb == "delete" && r.resource == "persistentvolumeclaims" && len(r.shown) > 0:
			harm = h.claimLost(r)
		case !r.propagates():
		case r.resource == "deployments" || r.resource == "statefulsets":
			harm = h.replicasLost(r)
		case r.verb == "delete":
			harm = h.needLost(r)
		}
		if harm != "" {
			found = append(found, Violation{NoHarm, r.run(), fmt.Sprintf("%s %s", r, harm)})
		}
	}
	return found
}

// original returns the hub's object of the copy's name, if there certainly was one that nobody had deleted.
func (h *history) original(c *life, s span) *life {
	for _, l := range h.named(Hub, c.resource, c.namespace, c.name) {
		if l.surely(s, (*object).staying) {
			return l
		}
	}
	return nil
}

// replicasLost objects to a write that takes ready pods from a copy, and leaves all members together with fewer than the
// original asks for. A pod that another member is about to lose does not count.
func (h *history) replicasLost(r *request) string {
	written := h.byUID[r.shown[0].UID]
	original := h.original(written, r.span)
	if original == nil {
		return ""
	}
	left := 0
	if r.verb != "delete" && r.shown[0].content != nil {
		left = r.shown[0].Spec.Replicas
	}
	before := instant(r.began.Add(-time.Nanosecond))
	had := len(filter(h.podsOf(written), func(pod *life) bool { return pod.surely(before, (*object).ready) }))
	if had <= left || !written.surely(before, func(o *object) bool { return o.staying() && o.Spec.Replicas > left }) {
		return ""
	}
	for _, other := range h.byResource[r.resource] {
		if other.cluster != Hub && other.cluster != r.cluster && other.namespace == r.namespace && other.name == r.name {
			left += h.mostAvailable(other, r.span)
		}
	}
	if wanted := original.fewestAsked(r.span); left < wanted {
		return fmt.Sprintf("took ready pods, and left the members with at most %d of %d", left, wanted)
	}
	return ""
}

// mostAvailable returns how many pods the copy may have had ready, and have meant to keep, within the span.
func (h *history) mostAvailable(c *life, s span) (n int) {
	ready := len(filter(h.podsOf(c), func(pod *life) bool { return pod.maybe(s, (*object).ready) }))
	for n < ready && c.maybe(s, func(o *object) bool { return o.staying() && o.Spec.Replicas > n }) {
		n++
	}
	return n
}

// podsOf returns the pods of a StatefulSet, or of a Deployment's sets.
func (h *history) podsOf(workload *life) (pods []*life) {
	for _, owner := range append(h.controlledBy("replicasets", workload.uid), workload) {
		pods = append(pods, h.controlledBy("pods", owner.uid)...)
	}
	return pods
}

// fewestAsked returns the fewest replicas of any spec that a write may be acting on.
func (l *life) fewestAsked(write span) int {
	specs := l.unobserved(write)
	return slices.MinFunc(specs, func(a, b state) int { return a.Spec.Replicas - b.Spec.Replicas }).Spec.Replicas
}

// needLost objects to the delete of a copy that a pod names or is selected by. A pod needs it until it has stopped.
func (h *history) needLost(r *request) string {
	victim := h.byUID[r.shown[0].UID]
	last := victim.reached(r.began)
	if last < 0 || h.original(victim, r.span) == nil {
		return ""
	}
	for _, pod := range h.byResource["pods"] {
		if pod.cluster == r.cluster && pod.namespace == r.namespace &&
			pod.surely(r.span, func(o *object) bool {
				return !o.finished() && needs(as[corev1.Pod](o), r.resource, victim.states[last].object)
			}) {
			return "came while " + pod.String() + " needed it"
		}
	}
	return ""
}

// needs knows the ways in which the scenarios' pods depend on other objects.
func needs(pod corev1.Pod, resource string, o *object) bool {
	if resource == "services" {
		selector := as[corev1.Service](o).Spec.Selector
		return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels))
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		secret := resource == "secrets" && v.Secret != nil && v.Secret.SecretName == o.Name
		configMap := resource == "configmaps" && v.ConfigMap != nil && v.ConfigMap.Name == o.Name
		return secret || configMap
	})
}

// claimLost objects to the delete of a member's claim, unless its original or that of its owner was deleted. No scenario
// has a policy with deleteData.
func (h *history) claimLost(r *request) string {
	claim := h.byUID[r.shown[0].UID]
	if h.original(claim, r.span) != nil {
		return "came while its original lived"
	}
	for _, ref := range r.shown[0].OwnerReferences {
		if owner := h.byUID[ref.UID]; owner != nil && owner.removed != nil && h.original(owner, *owner.removed) != nil {
			return "followed the delete of " + owner.String() + ", whose original lived"
		}
	}
	return ""
}

type taint struct{ Key, Value string }

// placing is what the rules read of a PlacementPolicy or a Cluster.
type placing struct {
	Spec struct {
		Clusters            []struct{ Name string }
		Taints, Tolerations []taint
	}
}

// unselected reports whether the original's policy may by then have left the member out, by its list of clusters or by
// not tolerating a taint. In the scenarios a selector picks all members or none, which is no reason to leave one.
func (h *history) unselected(member string, original *life, by span) bool {
	for _, policy := range h.byResource["placementpolicies"] {
		named := original.ever(by.ended, func(o *object) bool { return o.Annotations["flyball.io/placement-policy"] == policy.name })
		if named && policy.namespace == original.namespace && policy.ever(by.ended, func(o *object) bool { return h.leavesOut(as[placing](o), member, by) }) {
			return true
		}
	}
	return false
}

func (h *history) leavesOut(policy placing, member string, by span) bool {
	listed := policy.Spec.Clusters
	if len(listed) > 0 && !slices.Contains(listed, struct{ Name string }{member}) {
		return true
	}
	repels := func(t taint) bool { return !slices.Contains(policy.Spec.Tolerations, t) }
	return slices.ContainsFunc(h.byResource["clusters"], func(cluster *life) bool {
		return cluster.name == member && cluster.ever(by.ended, func(o *object) bool { return slices.ContainsFunc(as[placing](o).Spec.Taints, repels) })
	})
}
