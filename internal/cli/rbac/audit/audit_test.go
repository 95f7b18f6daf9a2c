package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/rbac"
)

func rule(verbs, group, resource string, names ...string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}}
}

func TestCompare(t *testing.T) {
	served := []metav1.APIResource{
		{Name: "pods", Namespaced: true, Verbs: []string{"get", "list"}},
		{Name: "pods/log", Namespaced: true, Verbs: []string{"get"}},
		{Name: "nodes", Verbs: []string{"get"}},
	}
	getPods := []rbac.Right{{Resource: "pods", Verbs: []string{"get"}}}
	tests := []struct {
		name   string
		needs  needs
		grants []grant
		want   []string
	}{
		{"exact", needs{fixed: getPods}, []grant{{rules: rule("get", "", "pods")}}, nil},
		{"nothing held", needs{fixed: getPods}, nil, []string{"missing [get] pods"}},
		{"a discovered kind is named", needs{discovered: getPods}, nil, []string{"missing [get] pods", "uncovered pods"}},
		{"optional rights are neither", needs{optional: []rbac.Right{{Resource: "pods", Verbs: []string{"get", "list"}}}}, []grant{{rules: rule("get", "", "pods")}}, nil},
		{"one namespace is not all", needs{fixed: getPods}, []grant{{namespace: "a", rules: rule("get", "", "pods")}}, []string{"missing [get] pods"}},
		{"one name is not all", needs{fixed: getPods}, []grant{{rules: rule("get", "", "pods", "x")}}, []string{"missing [get] pods"}},
		{
			"all namespaces are more than one", needs{fixed: []rbac.Right{{Resource: "pods", Verbs: []string{"get"}, Namespace: "a"}}},
			[]grant{{rules: rule("get", "", "pods")}}, []string{"surplus [get] pods"},
		},
		{
			"a wildcard reaches subresources", needs{fixed: getPods}, []grant{{rules: rule("get list", "*", "*")}},
			[]string{"surplus [get list] *.*", "surplus [get] nodes", "surplus [list] pods", "surplus [get] pods/log"},
		},
		{"a wildcard verb", needs{fixed: getPods}, []grant{{rules: rule("*", "", "pods")}}, []string{"surplus [* list] pods"}},
		{"a subresource of everything", needs{}, []grant{{rules: rule("get", "", "*/log")}}, []string{"surplus [get] */log", "surplus [get] pods/log"}},
		{
			"a RoleBinding does not reach nodes", needs{}, []grant{{namespace: "a", rules: rule("get", "", "*")}},
			[]string{"surplus [get] *", "surplus [get] pods", "surplus [get] pods/log"},
		},
		{"what everyone has is held, and no surplus", needs{fixed: getPods}, []grant{{common: true, rules: rule("get list", "", "pods")}, {rules: rule("list", "", "pods")}}, nil},
		{"a URL", needs{}, []grant{{rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}}}}, []string{"surplus [get] /metrics"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			report := compare(tt.needs, tt.grants, served)
			var got []string
			for _, e := range report.Missing {
				got = append(got, fmt.Sprint("missing ", e.Verbs, " ", e.Resource))
			}
			for _, e := range report.Surplus {
				got = append(got, fmt.Sprint("surplus ", e.Verbs, " ", e.Resource))
			}
			for _, k := range report.Uncovered {
				got = append(got, "uncovered "+k)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
