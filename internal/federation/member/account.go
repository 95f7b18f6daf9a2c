package member

import (
	"fmt"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// Access is what a hub is let do in a member.
type Access struct {
	// Resources are the federated ones, named as kubectl takes them.
	Resources []string
	// Impersonate lets it act as the member's ServiceAccounts.
	Impersonate bool
}

// Rights returns all that federation, and the commands that read members, ask of a member.
func (a Access) Rights() []rbac.Right {
	read := []string{rbac.Get, rbac.List, rbac.Watch}
	rights := []rbac.Right{
		rbac.May(kind.Namespace, read...),
		rbac.May(kind.Node, read...),
		rbac.May(kind.Pod, read...),
		rbac.May(kind.EndpointSlice, read...),
		rbac.May(kind.HorizontalPodAutoscaler, read...),
		// A copy that leaves a member first lets go of the claims that it owns.
		rbac.May(kind.PersistentVolumeClaim, rbac.List, rbac.Patch),
		// These are for `flyball why`, `get all` and `logs`.
		rbac.May(kind.ReplicationController, read...),
		rbac.May(kind.Event, read...),
		rbac.May(kind.Lease, read...),
		rbac.May(kind.Pod, rbac.Get).Sub("log"),
	}
	for _, name := range append(slices.Clone(a.Resources), kinds.ServiceAccounts) {
		resource := schema.ParseGroupResource(name)
		verbs := append(slices.Clone(read), rbac.Create, rbac.Patch, rbac.Delete)
		rights = append(rights, rbac.Right{Group: resource.Group, Resource: resource.Resource, Verbs: verbs})
	}
	if a.Impersonate {
		rights = append(rights, rbac.May(kind.ServiceAccount, "impersonate"))
	}
	return append(rights, GrantRights(a.Resources)...)
}

// GrantRights are needed to write the roles and bindings among the resources. An API server checks each such write,
// even of an annotation, as a new grant.
func GrantRights(federated []string) (rights []rbac.Right) {
	may := func(needed, verb string, resources ...string) {
		if !slices.Contains(federated, needed) {
			return
		}
		for _, resource := range resources {
			rights = append(rights, rbac.Right{Group: rbacv1.GroupName, Resource: resource, Verbs: []string{verb}}.IfGranted())
		}
	}
	may(kinds.Roles, "escalate", "roles")
	may(kinds.RoleBindings, "bind", "roles", "clusterroles")
	may(kinds.ClusterRoles, "escalate", "clusterroles")
	may(kinds.ClusterRoleBindings, "bind", "clusterroles")
	return rights
}

// Account names what one hub has in a member: a ServiceAccount in flyball-system, its roles and perhaps an agent.
// All of those have the name in the label flyball.io/slice.
type Account string

// AccountOf returns the account of the hub with the ID. Several hubs can therefore share a member.
func AccountOf(hubID string) Account { return Account("hub-" + hubID[:min(len(hubID), 8)]) }

// ObjectName is the name of the ServiceAccount, and of an agent's Deployment and Secret.
func (a Account) ObjectName() string { return rbac.Account(string(a)) }

// RoleName is the name of the roles and their bindings.
func (a Account) RoleName() string { return "flyball:" + string(a) }

// Selector matches the account's objects.
func (a Account) Selector() string { return fmt.Sprintf("%s=%s", rbac.SliceLabel, a) }

// Objects returns the namespace, the ServiceAccount, and the roles and bindings for the rights, in an order that can be applied.
func (a Account) Objects(rights []rbac.Right) []kind.Object {
	return rbac.Needs{Slice: string(a), Fixed: rights}.Objects(nil)
}

// Lifetime is how long the tokens of accounts and the certificates of agents are meant to last.
const Lifetime = 90 * 24 * time.Hour

// RenewalTime returns when to replace a token or a certificate. Four fifths of its life are then left, to outlast an outage.
func RenewalTime(issued, expires time.Time) time.Time { return issued.Add(expires.Sub(issued) / 5) }
