package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Client reads one member.
type Client struct {
	rest       rest.Interface
	mapper     meta.RESTMapperWithContext
	categories restmapper.CategoryExpanderWithContext
}

// Connect returns once the member has answered.
func (m Member) Connect(ctx context.Context) (*Client, error) {
	config, err := m.config(ctx)
	if err != nil {
		return nil, err
	}
	config.Wrap(giveUpAfter(m.timeout))
	conn, err := wire.Dial(config)
	if err != nil {
		return nil, err
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(conn.Config(), conn.HTTP())
	if err != nil {
		return nil, err
	}
	served := memory.NewMemCacheClientWithContext(server)
	c := &Client{
		rest:       server.RESTClient(),
		mapper:     restmapper.NewShortcutExpanderWithContext(restmapper.NewDeferredDiscoveryRESTMapperWithContext(served), served, nil),
		categories: restmapper.NewDiscoveryCategoryExpanderWithContext(served),
	}
	// Discovery would try a silent member several times.
	if m.id == "" {
		return c, c.rest.Get().MaxRetries(0).AbsPath("/version").Do(ctx).Error()
	}
	var system metav1.PartialObjectMetadata
	if err := Read(ctx, c.Get(Core("namespaces"), "").Name(metav1.NamespaceSystem), &system); err != nil {
		return nil, err
	}
	if string(system.UID) != m.id {
		return nil, errors.New("the cluster that answers is not the one that joined")
	}
	return c, nil
}

// Core names a resource of the core group.
func Core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}

// Get starts a request for a collection. The namespace is empty for all, or for a resource that has none.
func (c *Client) Get(resource schema.GroupVersionResource, namespace string) *rest.Request {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	return c.rest.Get().MaxRetries(0).AbsPath(root, resource.Group, resource.Version).
		NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).SetHeader("Accept", "application/json, */*")
}

// Read sends a request and decodes its JSON.
func Read[T any](ctx context.Context, r *rest.Request, into *T) error {
	result := r.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // Its error is the result's.
	return json.Unmarshal(body, into)
}

// Resolve returns the resources that a word stands for in this member, as kubectl takes it: deploy, deployments.v1.apps or all.
func (c *Client) Resolve(ctx context.Context, word string) ([]*meta.RESTMapping, error) {
	exact, loose := schema.ParseResourceArg(strings.ToLower(word))
	if exact != nil {
		if mapping, err := c.mapping(ctx, *exact); err == nil {
			return []*meta.RESTMapping{mapping}, nil
		}
	}
	resources, isCategory := c.categories.ExpandWithContext(ctx, word)
	if !isCategory {
		resources = []schema.GroupResource{loose}
	}
	// A category comes in no order, and has a resource once for each of its versions.
	slices.SortFunc(resources, func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	})
	var mappings []*meta.RESTMapping
	for _, resource := range slices.Compact(resources) {
		mapping, err := c.mapping(ctx, resource.WithVersion(""))
		if meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("it has no resource type %q", word)
		}
		if err != nil {
			return nil, err
		}
		mappings = append(mappings, mapping)
	}
	return mappings, nil
}

func (c *Client) mapping(ctx context.Context, resource schema.GroupVersionResource) (*meta.RESTMapping, error) {
	gvk, err := c.mapper.KindForWithContext(ctx, resource)
	if err != nil {
		return nil, err
	}
	return c.mapper.RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
}
