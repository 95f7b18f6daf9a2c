package rolefollower

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

func TestDecide(t *testing.T) {
	list := []string{rbac.List}
	rule := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: list}
	}
	needs := rbac.Needs{Discovered: []rbac.Discovered{{Verbs: list}}, Exclude: discovery.Exclusions{{Group: "down", Resource: "excluded"}}}
	served := &discovery.Snapshot{
		APIs:   []discovery.API{{Resource: kind.Resource{GroupVersionResource: schema.GroupVersionResource{Group: "new", Resource: "widgets"}}, Verbs: list}},
		Failed: map[schema.GroupVersion]string{{Group: "down", Version: "v1"}: "no answer", {Group: "down", Version: "v2"}: "no answer"},
	}
	want := []rbacv1.PolicyRule{rule("down", "gadgets"), rule("new", "widgets")}
	for _, current := range [][]rbacv1.PolicyRule{{rule("down", "excluded", "gadgets"), rule("removed", "things")}, want} {
		if diff := cmp.Diff(want, decide(needs, served, current)); diff != "" {
			t.Errorf("rules (-want +got):\n%s", diff)
		}
	}
}

// In RBAC a rule that names no object covers them all.
func TestNoTargetMeansNoRight(t *testing.T) {
	if c := Controller(rbac.Needs{Slice: "fixed"}); len(c.Rights)+len(c.Watches) > 0 {
		t.Errorf("it has the rights %v and %v", c.Rights, c.WatchRights())
	}
}
