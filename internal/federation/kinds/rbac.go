package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// withholdBinding keeps back a binding that names anyone but its application's own accounts. A name that means
// one person on the hub may mean another in a member, or the same person, whom nobody meant to let in there.
func withholdBinding(binding *Object, hubOnly HubOnlyNamespace) Withheld {
	if ownLabel(binding) {
		return Withheld{}
	}
	for _, fields := range items(binding.Object["subjects"]) {
		subject := &Object{Object: fields}
		kind, name := Text(subject, "kind"), Text(subject, "name")
		if kind != rbacv1.ServiceAccountKind {
			return Withheld{Why: fmt.Sprintf("it binds the %s %q of the hub%s", strings.ToLower(kind), name, needsLabel)}
		}
		namespace := cmp.Or(Text(subject, "namespace"), binding.GetNamespace())
		foreign := binding.GetNamespace() != "" && namespace != binding.GetNamespace()
		if foreign || hubOnly(namespace) {
			return Withheld{Why: fmt.Sprintf("it binds the account %q of the namespace %q%s", name, namespace, needsLabel)}
		}
	}
	return Withheld{}
}

// isSystemGrant reports whether a ClusterRole or its binding is Kubernetes', kubeadm's or flyball's.
func isSystemGrant(obj *Object) bool {
	return slices.ContainsFunc([]string{"system:", "kubeadm:", "flyball:"}, func(prefix string) bool { return strings.HasPrefix(obj.GetName(), prefix) })
}

// stripAggregated leaves it to each member to gather the rules of an aggregated ClusterRole.
func stripAggregated(role *Object, _ placement.Record) {
	if role.Object["aggregationRule"] != nil {
		delete(role.Object, "rules")
	}
}

// CheckGrant refuses an override that changes what a role or a binding grants. The hub's API server has checked
// that its author may grant that, but knows nothing of what the author of a policy may.
func (k Kind) CheckGrant(base, overridden *Object) error {
	if k.grants && !reflect.DeepEqual(content(base), content(overridden)) {
		return errors.New("an override may change only the labels and annotations of a role or a binding")
	}
	return nil
}
