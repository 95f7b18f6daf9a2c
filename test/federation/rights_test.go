package federation

import (
	"path"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// checkMemberRights fails the test if flyball has asked a member for what the account that join makes would be refused.
func (f *federation) checkMemberRights(t *testing.T) {
	rights := member.Access{Resources: f.config.Federation.Propagation().Resources}.Rights()
	lacking := sets.New[string]()
	for _, m := range []*memberBed{f.a, f.b} {
		// The commands list every kind to find copies, and pass over those that they may not.
		for _, r := range m.traffic.Requests(func(r testbed.Request) bool { return r.Resource != "" && r.Verb != rbac.List }) {
			resource := path.Join(r.Resource, r.Subresource)
			if !slices.ContainsFunc(rights, func(right rbac.Right) bool { return right.Resource == resource && slices.Contains(right.Verbs, r.Verb) }) {
				lacking.Insert(r.Verb + " " + resource)
			}
		}
	}
	if lacking.Len() > 0 {
		t.Errorf("member.Access.Rights lacks %v", sets.List(lacking))
	}
}
