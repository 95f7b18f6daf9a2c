// Package inventory lists the metadata of a cluster's objects across kinds. A command cannot know which kinds are
// federated, or were, so it looks at all that could be.
package inventory

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// Cluster is a hub or a member.
type Cluster struct {
	*client.Client
	served *discovery.Snapshot
}

// Dial returns a client that makes no request yet.
func Dial(config *rest.Config) (*client.Client, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{} // Some of the kinds are deprecated.
	conn, err := wire.Dial(config)
	if err != nil {
		return nil, err
	}
	return client.New(client.Options{Conn: conn}), nil
}

// Discover asks what the cluster serves.
func Discover(ctx context.Context, c *client.Client) (*Cluster, error) {
	tracker, err := discovery.New(c.Conn)
	if err != nil {
		return nil, err
	}
	served, err := tracker.Refresh(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask what the cluster serves: %w", err)
	}
	return &Cluster{Client: c, served: served}, nil
}

// Resources returns those that can be federated.
func (c *Cluster) Resources() (resources []kind.Resource) {
	for _, api := range c.served.APIs {
		if _, err := kinds.Choose([]string{api.String()}); err == nil && api.Can(rbac.List, rbac.Watch, rbac.Patch) {
			resources = append(resources, api.Resource)
		}
	}
	return resources
}

// Resource returns the cluster's version of a resource, and whether it serves one. It fails if that is not known.
func (c *Cluster) Resource(name schema.GroupResource) (_ kind.Resource, served bool, _ error) {
	if api, ok := c.served.Resource(name); ok {
		return api.Resource, true, nil
	}
	for version, cause := range c.served.Failed {
		if version.Group == name.Group {
			return kind.Resource{}, false, fmt.Errorf("ask what %s serves: %s", version, cause)
		}
	}
	return kind.Resource{}, false, nil
}

// Object is the metadata of an object of the resource.
type Object struct {
	kind.Object
	Resource kind.Resource
}

// Unlisted is a resource whose objects could not be listed.
type Unlisted struct {
	Resource string
	// Default means that the resource is federated by default. Accounts are seldom allowed to list all the others.
	Default bool
	Err     error
}

// List returns the objects of the resources that the label selector picks. It fails only if the context ends.
func (c *Cluster) List(ctx context.Context, resources []kind.Resource, selector string) (objects []Object, unlisted []Unlisted, _ error) {
	for _, r := range resources {
		found, err := client.For(c.Client, kind.Metadata(r).Only(kind.Scope{Labels: selector})).List(ctx)
		if ctx.Err() != nil {
			return nil, nil, fmt.Errorf("list %s: %w", r, ctx.Err())
		}
		if client.IgnoreGone(err) != nil {
			_, isDefault := kinds.Default(r.String())
			unlisted = append(unlisted, Unlisted{Resource: r.String(), Default: isDefault, Err: fmt.Errorf("list %s: %w", r, err)})
		}
		for _, obj := range found {
			objects = append(objects, Object{Object: obj, Resource: r})
		}
	}
	return objects, unlisted, nil
}
