package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8sdiscovery "k8s.io/client-go/discovery"

	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// readServed returns every resource and subresource with its verbs. The engine's snapshot lacks the verbs of subresources.
func readServed(ctx context.Context, conn *wire.Conn) ([]metav1.APIResource, error) {
	client, err := k8sdiscovery.NewDiscoveryClientForConfigAndClient(conn.Config(), conn.HTTP())
	if err != nil {
		return nil, err
	}
	_, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !k8sdiscovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("discover APIs: %w", err)
	}
	var served []metav1.APIResource
	for _, list := range lists {
		for _, r := range list.APIResources {
			r.Group = schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind).Group
			served = append(served, r)
		}
	}
	return served, nil
}

// expand spells out a rule that holds in the namespace, a verb at a time. A wildcard gives all that it
// matches of what is served, and itself as well, since it also covers whatever is served later.
func expand(rule rbacv1.PolicyRule, namespace string, served []metav1.APIResource) []rbac.Right {
	var rights []rbac.Right
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			rights = append(rights, rbac.Right{Group: group, Resource: resource, Verbs: rule.Verbs, Namespace: namespace, Names: rule.ResourceNames})
		}
	}
	for _, r := range served {
		_, sub, isSub := strings.Cut(r.Name, "/")
		named := matches(rule.Resources, r.Name) || (isSub && slices.Contains(rule.Resources, "*/"+sub))
		if named && matches(rule.APIGroups, r.Group) && (r.Namespaced || namespace == "") {
			verbs := slices.DeleteFunc(slices.Clone(r.Verbs), func(verb string) bool { return !matches(rule.Verbs, verb) })
			rights = append(rights, rbac.Right{Group: r.Group, Resource: r.Name, Verbs: verbs, Namespace: namespace, Names: rule.ResourceNames})
		}
	}
	return rbac.Split(rights)
}

func matches(patterns []string, name string) bool {
	return slices.Contains(patterns, "*") || slices.Contains(patterns, name)
}
