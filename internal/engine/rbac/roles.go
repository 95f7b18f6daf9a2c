package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Namespace holds the slices' accounts.
const Namespace = "flyball-system"

// SliceLabel marks the objects that belong to a slice.
const SliceLabel = "flyball.io/slice"

// Needs is everything that one slice must be allowed.
type Needs struct {
	Slice      string
	Fixed      []Right
	Discovered []Discovered
	Exclude    discovery.Exclusions
}

// Account returns the name of a slice's ServiceAccount.
func Account(slice string) string { return "flyball-" + slice }

// DiscoveredRole returns the name of the ClusterRole that lists a slice's discovered kinds.
func DiscoveredRole(slice string) string { return "flyball:" + slice + ":discovered" }

// DiscoveredRights lists the rights to discovered kinds by name.
func (n Needs) DiscoveredRights(s *discovery.Snapshot) []Right {
	var rights []Right
	for _, d := range n.Discovered {
		rights = append(rights, d.Rights(s, n.Exclude)...)
	}
	return rights
}

// Objects returns the slice's namespace, account, roles and bindings, in an order that can be applied.
// The snapshot is read only if the slice has discovered kinds.
func (n Needs) Objects(s *discovery.Snapshot) []kind.Object {
	objects := []kind.Object{
		&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: Namespace}},
		&corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: n.meta(Namespace, Account(n.Slice))},
	}
	byNamespace := map[string][]Right{}
	for _, r := range n.Fixed {
		byNamespace[r.Namespace] = append(byNamespace[r.Namespace], r)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		objects = append(objects, n.grant(namespace, "flyball:"+n.Slice, byNamespace[namespace])...)
	}
	if len(n.Discovered) > 0 {
		objects = append(objects, n.grant("", DiscoveredRole(n.Slice), n.DiscoveredRights(s))...)
	}
	return objects
}

func (n Needs) meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/name": "flyball", SliceLabel: n.Slice}}
}

func (n Needs) grant(namespace, name string, rights []Right) []kind.Object {
	typed := func(k string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: k}
	}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: Account(n.Slice)}}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}
	if namespace != "" {
		return []kind.Object{
			&rbacv1.Role{TypeMeta: typed(ref.Kind), ObjectMeta: n.meta(namespace, name), Rules: Rules(rights)},
			&rbacv1.RoleBinding{TypeMeta: typed("RoleBinding"), ObjectMeta: n.meta(namespace, name), Subjects: subjects, RoleRef: ref},
		}
	}
	ref.Kind = "ClusterRole"
	return []kind.Object{
		&rbacv1.ClusterRole{TypeMeta: typed(ref.Kind), ObjectMeta: n.meta("", name), Rules: Rules(rights)},
		&rbacv1.ClusterRoleBinding{TypeMeta: typed("ClusterRoleBinding"), ObjectMeta: n.meta("", name), Subjects: subjects, RoleRef: ref},
	}
}

// nameSeparator cannot occur in a name. A slash can, as in the names of certificate signers.
const nameSeparator = "\x00"

// Rules merges rights of one namespace into few rules, in a stable order.
func Rules(rights []Right) []rbacv1.PolicyRule {
	type target struct{ group, resource, names string }
	verbs := map[target][]string{}
	for _, r := range rights {
		t := target{r.Group, r.Resource, strings.Join(slices.Sorted(slices.Values(r.Names)), nameSeparator)}
		verbs[t] = append(verbs[t], r.Verbs...)
	}
	type shape struct{ group, names, verbs string }
	resources := map[shape][]string{}
	for t, v := range verbs {
		slices.Sort(v)
		s := shape{t.group, t.names, strings.Join(slices.Compact(v), ",")}
		resources[s] = append(resources[s], t.resource)
	}
	var rules []rbacv1.PolicyRule
	for s, names := range resources {
		slices.Sort(names)
		rule := rbacv1.PolicyRule{APIGroups: []string{s.group}, Resources: names, Verbs: strings.Split(s.verbs, ",")}
		if s.names != "" {
			rule.ResourceNames = strings.Split(s.names, nameSeparator)
		}
		rules = append(rules, rule)
	}
	slices.SortFunc(rules, func(a, b rbacv1.PolicyRule) int {
		return cmp.Or(slices.Compare(a.APIGroups, b.APIGroups), slices.Compare(a.Resources, b.Resources), slices.Compare(a.ResourceNames, b.ResourceNames))
	})
	return rules
}
