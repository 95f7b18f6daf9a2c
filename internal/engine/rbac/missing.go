package rbac

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

var (
	rulesReview  = kind.Define[authorizationv1.SelfSubjectRulesReview]("selfsubjectrulesreviews", kind.ClusterScoped, kind.Protobuf)
	accessReview = kind.Define[authorizationv1.SelfSubjectAccessReview]("selfsubjectaccessreviews", kind.ClusterScoped, kind.Protobuf)
)

// nowhere is a namespace without bindings, so that the rules held there are those held everywhere.
const nowhere = "flyball-no-such-namespace"

// Split returns the rights one verb and one name at a time, without repeats.
func Split(rights []Right) []Right {
	var single []Right
	seen := map[string]bool{}
	for _, r := range rights {
		names := [][]string{nil}
		if len(r.Names) > 0 {
			names = slices.Collect(slices.Chunk(r.Names, 1))
		}
		for _, name := range names {
			for _, verb := range r.Verbs {
				one := Right{Group: r.Group, Resource: r.Resource, Verbs: []string{verb}, Namespace: r.Namespace, Names: name}
				if !seen[one.String()] {
					seen[one.String()] = true
					single = append(single, one)
				}
			}
		}
	}
	return single
}

// Allows reports whether the rules cover the right, whatever its namespace.
func Allows(rules []rbacv1.PolicyRule, r Right) bool {
	covered, _ := validation.Covers(rules, Rules([]Right{r}))
	return covered
}

// Missing returns those of the rights that the connection's identity lacks, a verb at a time.
func Missing(ctx context.Context, conn *wire.Conn, rights []Right) ([]Right, error) {
	held := map[string][]rbacv1.PolicyRule{}
	var missing []Right
	for _, r := range Split(rights) {
		if _, asked := held[r.Namespace]; !asked {
			rules, err := rulesIn(ctx, conn, cmp.Or(r.Namespace, nowhere))
			if err != nil {
				return nil, err
			}
			held[r.Namespace] = rules
		}
		if Allows(held[r.Namespace], r) {
			continue
		}
		// An authoriser other than RBAC may allow it without listing it.
		allowed, err := ask(ctx, conn, r)
		if err != nil {
			return nil, err
		}
		if !allowed {
			missing = append(missing, r)
		}
	}
	return missing, nil
}

func rulesIn(ctx context.Context, conn *wire.Conn, namespace string) ([]rbacv1.PolicyRule, error) {
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	if err := conn.Request(http.MethodPost, rulesReview.Source(), metav1.NamespaceNone, "").Body(review).Do(ctx).Into(review); err != nil {
		return nil, fmt.Errorf("review own permissions: %w", err)
	}
	var rules []rbacv1.PolicyRule
	for _, r := range review.Status.ResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
	}
	return rules, nil
}

func ask(ctx context.Context, conn *wire.Conn, r Right) (bool, error) {
	resource, sub, _ := strings.Cut(r.Resource, "/")
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: r.Namespace, Verb: r.Verbs[0], Group: r.Group, Resource: resource, Subresource: sub, Name: strings.Join(r.Names, ""),
		},
	}}
	if err := conn.Request(http.MethodPost, accessReview.Source(), metav1.NamespaceNone, "").Body(review).Do(ctx).Into(review); err != nil {
		return false, fmt.Errorf("review own permission to %s: %w", r, err)
	}
	return review.Status.Allowed, nil
}
