package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/inventory"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// ErrMembersHidden means that the user may not list the Clusters.
var ErrMembersHidden = errors.New("the members may not be listed")

// Report is what the members hold that the hub does not account for.
type Report struct {
	Strays []Stray `json:"strays,omitempty"`
	// Unsearched are the members that may hold more.
	Unsearched []Unsearched `json:"unsearched,omitempty"`
}

// Unsearched is a member whose copies could not all be listed.
type Unsearched struct {
	Member string `json:"member"`
	Error  string `json:"error"`
}

// Search says where to look.
type Search struct {
	// Member and Namespace narrow the search, unless they are empty. A Namespace counts as being in itself.
	Member, Namespace string
	// Timeout is how long each member is given.
	Timeout time.Duration
}

// hub is the cluster that has the originals.
type hub struct {
	*inventory.Cluster
	id string
}

// Find reads the members with the credentials that the hub keeps. It needs no running controller, and writes nothing.
func Find(ctx context.Context, config *rest.Config, search Search) (Report, error) {
	_, report, err := find(ctx, config, search)
	return report, err
}

// find returns no hub if there are no members.
func find(ctx context.Context, config *rest.Config, search Search) (*hub, Report, error) {
	c, err := inventory.Dial(config)
	if err != nil {
		return nil, Report{}, err
	}
	clusters, err := client.For(c, member.Cluster).List(ctx)
	if apierrors.IsForbidden(err) {
		return nil, Report{}, fmt.Errorf("%w: %w", ErrMembersHidden, err)
	}
	if client.IgnoreGone(err) != nil {
		return nil, Report{}, fmt.Errorf("list the members: %w", err)
	}
	if search.Member != "" {
		clusters = slices.DeleteFunc(clusters, func(c *v1alpha1.Cluster) bool { return c.Name != search.Member })
		if len(clusters) == 0 {
			return nil, Report{}, fmt.Errorf("%q is not a member", search.Member)
		}
	}
	if len(clusters) == 0 {
		return nil, Report{}, nil
	}
	h := &hub{}
	if h.id, err = identify(ctx, c); err != nil {
		return nil, Report{}, fmt.Errorf("identify the hub: %w", err)
	}
	copies, unsearched := search.copies(ctx, c, clusters)
	// An original, its kind and its revision are stored before the copy. So the hub is read last, and no new copy seems a stray.
	if h.Cluster, err = inventory.Discover(ctx, c); err != nil {
		return nil, Report{}, err
	}
	strays, err := h.strays(ctx, copies)
	return h, Report{Strays: strays, Unsearched: unsearched}, err
}

func identify(ctx context.Context, c *client.Client) (string, error) {
	system, err := client.For(c, kind.Namespace.Metadata()).Get(ctx, "", metav1.NamespaceSystem)
	if err != nil {
		return "", err
	}
	return string(system.GetUID()), nil
}

// copies returns the copies in all the members, not yet judged.
func (s Search) copies(ctx context.Context, hub *client.Client, clusters []*v1alpha1.Cluster) (copies []Stray, unsearched []Unsearched) {
	found := make([][]Stray, len(clusters))
	failures := make([]error, len(clusters))
	var searches sync.WaitGroup
	for i, cluster := range clusters {
		searches.Go(func() { found[i], failures[i] = s.copiesIn(ctx, hub, cluster) })
	}
	searches.Wait()
	for i, err := range failures {
		if err != nil {
			unsearched = append(unsearched, Unsearched{Member: clusters[i].Name, Error: err.Error()})
		}
	}
	return slices.Concat(found...), unsearched
}

// copiesIn returns the copies that it has found even with an error.
func (s Search) copiesIn(ctx context.Context, hub *client.Client, cluster *v1alpha1.Cluster) (copies []Stray, _ error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	remote, err := reach(ctx, hub, cluster)
	if err != nil {
		return nil, err
	}
	objects, unlisted, err := remote.List(ctx, remote.Resources(), kinds.HubLabel)
	if err != nil {
		return nil, err
	}
	for _, obj := range objects {
		namespace := obj.GetNamespace()
		if obj.Resource.String() == kinds.Namespaces {
			namespace = obj.GetName()
		}
		if isCopy(obj.Object) && (s.Namespace == "" || s.Namespace == namespace) {
			copies = append(copies, Stray{
				Member: cluster.Name, Resource: obj.Resource.String(), Namespace: obj.GetNamespace(), Name: obj.GetName(), copy: obj, cluster: remote,
			})
		}
	}
	for _, u := range unlisted {
		// Federation cannot have copied a further kind that its account may not list.
		if u.Default || !apierrors.IsForbidden(u.Err) {
			return copies, u.Err
		}
	}
	return copies, nil
}

// reach connects to a member. After a restore, its address may lead to another cluster.
func reach(ctx context.Context, hub *client.Client, cluster *v1alpha1.Cluster) (*inventory.Cluster, error) {
	secret, err := client.For(hub, kind.Secret).Get(ctx, member.Namespace, cluster.Spec.SecretRef.Name)
	if err != nil {
		return nil, fmt.Errorf("read its credentials: %w", err)
	}
	config, err := member.CommandConfig(cluster, secret)
	if err != nil {
		return nil, fmt.Errorf("use its credentials: %w", err)
	}
	c, err := inventory.Dial(config)
	if err != nil {
		return nil, err
	}
	id, err := identify(ctx, c)
	if err != nil {
		return nil, err
	}
	if cmp.Or(cluster.Spec.ID, id) != id {
		return nil, errors.New("the cluster that answers is not the one that joined")
	}
	return inventory.Discover(ctx, c)
}

// strays judges the copies, and returns those that are strays, sorted.
func (h *hub) strays(ctx context.Context, copies []Stray) (strays []Stray, err error) {
	originals := map[schema.GroupResource]map[types.NamespacedName]kind.Object{}
	for _, s := range copies {
		resource := s.copy.Resource.GroupResource()
		if originals[resource] == nil {
			if originals[resource], err = h.originals(ctx, resource); err != nil {
				return nil, fmt.Errorf("list the hub's %s: %w", resource, err)
			}
		}
		s.Reason = judge(h.id, s.Member, s.copy.Object, originals[resource][types.NamespacedName{Namespace: s.Namespace, Name: s.Name}])
		if id := s.copy.GetLabels()[kinds.HubLabel]; id != h.id {
			s.Hub = id
		}
		if s.Reason != "" {
			strays = append(strays, s)
		}
	}
	slices.SortFunc(strays, func(a, b Stray) int {
		return slices.Compare([]string{a.Member, a.Namespace, a.Resource, a.Name}, []string{b.Member, b.Namespace, b.Resource, b.Name})
	})
	return strays, nil
}

func (h *hub) originals(ctx context.Context, name schema.GroupResource) (map[types.NamespacedName]kind.Object, error) {
	byName := map[types.NamespacedName]kind.Object{}
	resource, served, err := h.Resource(name)
	if !served {
		return byName, err
	}
	objects, err := client.For(h.Client, kind.Metadata(resource)).List(ctx)
	for _, obj := range objects {
		byName[types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}] = obj
	}
	return byName, err
}

// original reads the hub's object of a copy's name, or nil, and returns the means to change it.
func (h *hub) original(ctx context.Context, s Stray) (_ kind.Object, api client.Objects[kind.Object], _ error) {
	resource, served, err := h.Resource(s.copy.Resource.GroupResource())
	if !served {
		return nil, api, err
	}
	api = client.For(h.Client, kind.Metadata(resource))
	obj, err := api.Get(ctx, s.Namespace, s.Name)
	if err != nil {
		return nil, api, client.IgnoreGone(err)
	}
	return obj, api, nil
}
