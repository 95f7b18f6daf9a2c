package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// Members returns the members that the rules select, whether or not they are ready.
func (r Rules) Members(clusters []Cluster) sets.Set[string] {
	candidates := r.candidates(clusters)
	switch {
	case r.pick == 0:
		return candidates
	case r.IgnoreTaints:
		// These are a Namespace's own rules, and it must be wherever its contents have been sent.
		return candidates.Intersection(sets.New(r.history.Order...))
	}
	taken, _ := r.history.take(r.pick, candidates)
	return taken
}

// candidates returns the members from which the rules pick.
func (r Rules) candidates(clusters []Cluster) sets.Set[string] {
	candidates := sets.New[string]()
	for _, cluster := range clusters {
		if r.allows(cluster) {
			candidates.Insert(cluster.Name)
		}
	}
	if r.bound == nil {
		return candidates
	}
	return candidates.Intersection(r.bound.Members(clusters))
}

func (r Rules) allows(cluster Cluster) bool {
	listed := r.listed == nil || slices.Contains(r.listed, cluster.Name) || slices.Contains(r.listed, anyMember)
	if r.Nowhere || !listed {
		return false
	}
	return !r.tainted(cluster, v1alpha1.NoExecute) && !slices.ContainsFunc(r.selectors, func(s labels.Selector) bool { return !s.Matches(cluster.Labels) })
}

func (r Rules) tainted(cluster Cluster, effect v1alpha1.TaintEffect) bool {
	if r.bound != nil && r.bound.tainted(cluster, effect) {
		return true
	}
	return !r.IgnoreTaints && slices.ContainsFunc(cluster.Taints, func(taint v1alpha1.Taint) bool {
		return taint.Effect == effect && !slices.ContainsFunc(r.tolerations, func(t v1alpha1.Toleration) bool {
			return t.Key == taint.Key && (t.Value == "" || t.Value == taint.Value) && (t.Effect == "" || t.Effect == effect)
		})
	})
}

func (r Rules) share(member string) Share {
	if r.shares == nil {
		return Share{Max: Unbounded, Weight: 1}
	}
	s, named := r.shares[member]
	if !named {
		s = r.shares[anyMember]
	}
	if r.bound != nil {
		s.Max = min(s.Max, r.bound.share(member).Max)
		s.Min = min(s.Min, s.Max)
	}
	return s
}
