// Package rolefollower keeps the slices' rights to discovered kinds in step with what the cluster serves.
package rolefollower

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// escalate lets the follower grant rights that it does not hold itself.
const escalate = "escalate"

// Controller follows the discovered role of each target that has discovered kinds, and may touch no other role.
func Controller(targets ...rbac.Needs) loop.Controller {
	c := loop.Controller{
		Name: "role-follower", Family: loop.Flyball, Partition: loop.Singleton, OptIn: true, FollowsDiscovery: true,
		Summary: "Extends and trims the slices' roles as CRDs come and go",
	}
	needs := map[string]rbac.Needs{}
	for _, target := range targets {
		if len(target.Discovered) > 0 {
			name := rbac.DiscoveredRole(target.Slice)
			needs[name] = target
			c.Watches = append(c.Watches, loop.Self(role(name)))
			c.Rights = append(c.Rights, rbac.May(kind.ClusterRole, rbac.Get, rbac.Update, escalate).Named(name))
		}
	}
	c.New = func(env *loop.Env) (loop.Syncer, error) {
		if len(needs) == 0 {
			env.Degrade("roles", errors.New("there are none to follow: give --config a file whose slices have discovered kinds"))
		}
		env.OnDiscovery(func(*discovery.Snapshot) {
			for name := range needs {
				env.Wake(loop.Key{Name: name})
			}
		})
		return &controller{env: env, needs: needs}, nil
	}
	return c
}

func role(name string) kind.Whole[*rbacv1.ClusterRole] {
	return kind.ClusterRole.Only(kind.Scope{Fields: "metadata.name=" + name})
}

type controller struct {
	env *loop.Env
	// needs is keyed by the role's name.
	needs map[string]rbac.Needs
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	needs := c.needs[key.Name]
	current, exists := loop.Cached(c.env, role(key.Name)).Get("", key.Name)
	if !exists {
		c.env.Degrade(key.Name, fmt.Errorf("the ClusterRole does not exist; apply the output of `flyball rbac --slice=%s`", needs.Slice))
		return nil
	}
	c.env.Degrade(key.Name, nil)
	rules := decide(needs, c.env.Discovery.Latest(), current.Rules)
	if equality.Semantic.DeepEqual(rules, current.Rules) {
		return nil
	}
	changed := *current
	changed.Rules = rules
	if _, err := client.Updating(c.env.Client, kind.ClusterRole).Update(ctx, &changed); err != nil {
		return fmt.Errorf("update the role: %w", err)
	}
	loop.Log(ctx).Info("brought the role in step with discovery")
	return nil
}

// decide returns the role's rules. In a group whose discovery failed, the role keeps the rights
// that it has, except to resources that the slice excludes.
func decide(needs rbac.Needs, served *discovery.Snapshot, current []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	rights := needs.DiscoveredRights(served)
	for failed := range served.Failed {
		for _, rule := range current {
			if !slices.Contains(rule.APIGroups, failed.Group) {
				continue
			}
			for _, resource := range rule.Resources {
				if !needs.Exclude.Has(kind.Resource{GroupVersionResource: failed.WithResource(resource)}) {
					rights = append(rights, rbac.Right{Group: failed.Group, Resource: resource, Verbs: rule.Verbs, Names: rule.ResourceNames})
				}
			}
		}
	}
	return rbac.Rules(rights)
}
