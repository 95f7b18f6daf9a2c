package audit

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

var (
	roleKind               = kind.Define[rbacv1.Role]("roles", kind.Namespaced, kind.Protobuf)
	roleBindingKind        = kind.Define[rbacv1.RoleBinding]("rolebindings", kind.Namespaced, kind.Protobuf)
	clusterRoleBindingKind = kind.Define[rbacv1.ClusterRoleBinding]("clusterrolebindings", kind.ClusterScoped, kind.Protobuf)
)

// Identity is whom an audit is about.
type Identity struct {
	// User is the name as the API server sees it, such as system:serviceaccount:NAMESPACE:NAME.
	User string `json:"user"`
	// Groups are those that the name does not imply.
	Groups []string `json:"groups,omitempty"`
}

func (id Identity) groups() []string {
	groups := append(slices.Clone(id.Groups), user.AllAuthenticated)
	if namespace, _, err := serviceaccount.SplitUsername(id.User); err == nil {
		groups = append(groups, serviceaccount.MakeGroupNames(namespace)...)
	}
	return groups
}

// is reports whether a subject of a binding in the namespace means this identity.
func (id Identity) is(s rbacv1.Subject, namespace string) bool {
	switch s.Kind {
	case rbacv1.GroupKind:
		return slices.Contains(id.groups(), s.Name)
	case rbacv1.ServiceAccountKind:
		return id.User == serviceaccount.MakeUsername(cmp.Or(s.Namespace, namespace), s.Name)
	}
	return id.User == s.Name
}

// grant is what one binding gives the identity.
type grant struct {
	// role names it as kubectl does; namespace is empty for a ClusterRoleBinding.
	role, namespace string
	rules           []rbacv1.PolicyRule
	// common is set for what every authenticated user has, and what Kubernetes gives every ServiceAccount.
	common bool
}

func readGrants(ctx context.Context, c *client.Client, id Identity) ([]grant, error) {
	clusterRoles, err1 := client.For(c, kind.ClusterRole).List(ctx)
	roles, err2 := client.For(c, roleKind).List(ctx)
	clusterBindings, err3 := client.For(c, clusterRoleBindingKind).List(ctx)
	bindings, err4 := client.For(c, roleBindingKind).List(ctx)
	if err := cmp.Or(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	rules := map[string][]rbacv1.PolicyRule{}
	for _, r := range clusterRoles {
		rules["clusterrole/"+r.Name] = r.Rules
	}
	for _, r := range roles {
		rules["role/"+r.Namespace+"/"+r.Name] = r.Rules
	}
	for _, b := range clusterBindings {
		bindings = append(bindings, &rbacv1.RoleBinding{ObjectMeta: b.ObjectMeta, Subjects: b.Subjects, RoleRef: b.RoleRef})
	}
	var grants []grant
	for _, b := range bindings {
		if !slices.ContainsFunc(b.Subjects, func(s rbacv1.Subject) bool { return id.is(s, b.Namespace) }) {
			continue
		}
		role := "clusterrole/" + b.RoleRef.Name
		if b.RoleRef.Kind == "Role" {
			role = "role/" + b.Namespace + "/" + b.RoleRef.Name
		}
		grants = append(grants, grant{role: role, namespace: b.Namespace, rules: rules[role], common: isCommon(b)})
	}
	return grants, nil
}

func isCommon(b *rbacv1.RoleBinding) bool {
	binds := func(group string) bool {
		return slices.ContainsFunc(b.Subjects, func(s rbacv1.Subject) bool { return s.Kind == rbacv1.GroupKind && s.Name == group })
	}
	stock := b.Labels["kubernetes.io/bootstrapping"] == "rbac-defaults"
	return binds(user.AllAuthenticated) || (stock && binds(serviceaccount.AllServiceAccountsGroup))
}
