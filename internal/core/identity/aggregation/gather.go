package aggregation

import (
	"cmp"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/unknown"
)

// rule is a PolicyRule as JSON has it. A field that flyball does not know may narrow the rule, so it must be copied too.
type rule map[string]any

func rulesOf(role *rbacv1.ClusterRole) []rule {
	var whole struct {
		Rules []rule `json:"rules"`
	}
	data, _ := unknown.Marshal(role)     // API types cannot fail to encode.
	_ = utiljson.Unmarshal(data, &whole) // Nor can what they encode to fail to decode.
	return whole.Rules
}

// gather returns the rules of an aggregated role: by selector, then by the source's name, each rule once.
// A source that is itself aggregated gives what it selects and not what it holds, since roles that select
// each other would otherwise keep a withdrawn right alive between them.
func gather(role *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) ([]rule, error) {
	g := gathering{
		roles:   slices.SortedFunc(slices.Values(all), func(a, b *rbacv1.ClusterRole) int { return cmp.Compare(a.Name, b.Name) }),
		visited: sets.New[string](), taken: sets.New[string](), rules: []rule{},
	}
	err := g.visit(role)
	return g.rules, err
}

type gathering struct {
	roles          []*rbacv1.ClusterRole
	visited, taken sets.Set[string]
	rules          []rule
}

func (g *gathering) visit(role *rbacv1.ClusterRole) error {
	g.visited.Insert(role.Name)
	if role.AggregationRule == nil {
		g.take(rulesOf(role))
		return nil
	}
	for i := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&role.AggregationRule.ClusterRoleSelectors[i])
		if err != nil {
			return fmt.Errorf("aggregationRule.clusterRoleSelectors[%d] of %s: %w", i, role.Name, err)
		}
		for _, source := range g.roles {
			if g.visited.Has(source.Name) || !selector.Matches(labels.Set(source.Labels)) {
				continue
			}
			if err := g.visit(source); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *gathering) take(rules []rule) {
	for _, r := range rules {
		id := fmt.Sprintf("%#v", r)
		if !g.taken.Has(id) {
			g.taken.Insert(id)
			g.rules = append(g.rules, r)
		}
	}
}
