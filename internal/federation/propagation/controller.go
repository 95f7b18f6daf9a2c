// Package propagation keeps copies of the hub's objects in the members, and merges their status back.
//
// An object has one key for the hub and one for each member. The hub's sync plans, records the plan on
// the object and leaves orders; a member's sync carries out its order. So no sync waits on two clusters.
package propagation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// Settings say what is federated, and how soon replicas move.
type Settings struct {
	// Dedicated federates every object. Otherwise objects opt in.
	Dedicated bool
	// HubOnlyNamespace is never federated, nor are flyball-system and the kube-* namespaces.
	HubOnlyNamespace string
	// Resources are named as kubectl takes them.
	Resources []string
	// Adopt lets every copy take over a member's own object.
	Adopt bool
	// Workers, where it has a resource, limits how many of its objects are synced at once on the hub and in each member.
	Workers map[string]int

	FailoverAfter, UnschedulableAfter, AutoscalerWindow time.Duration
}

// HubOnly reports whether the namespace and its contents stay on the hub.
func (s Settings) HubOnly(namespace string) bool {
	return namespace == member.Namespace || strings.HasPrefix(namespace, "kube-") || namespace != "" && namespace == s.HubOnlyNamespace
}

// serves reports whether objects of the resource can be federated, if only as dependencies.
func (s Settings) serves(resource string) bool {
	return slices.Contains(s.Resources, resource) || resource == kinds.ServiceAccounts
}

const (
	// memberWorkers is how many of the workers one member can take, and so hold up by hanging.
	memberWorkers = 8
	workers       = 1024
	// patience is how long a report waits for news that is on its way, to save a write.
	patience = 10 * time.Second
)

var (
	setupKey = loop.Key{Namespace: loop.EveryRange, Name: "setup"}
	guardKey = loop.Key{Name: "guard"}
)

// Controller propagates the configured kinds.
func Controller(s Settings) loop.Controller {
	wants := func(api discovery.API) bool { return s.serves(api.String()) }
	return loop.Controller{
		Name: "federation-propagation-controller", Family: loop.Federation, Partition: loop.ByNamespace,
		Summary: "Places the hub's objects in the members, and merges their status",
		Workers: workers, Events: true, Timers: true, CRDs: member.CRDs,
		Watches: []loop.Watch{
			loop.On(member.Cluster, func(_ *controller, c loop.Change[*v1alpha1.Cluster]) { c.Wake(setupKey) }),
			loop.On(member.Policy, (*controller).policyChanged).ToleratesMissing(),
			loop.On(kind.Namespace.Metadata(), (*controller).namespaceChanged),
		},
		Rights: append(guardRights(),
			rbac.ToWatch(member.Credentials),
			rbac.May(kind.Namespace, rbac.Get),
			rbac.May(kind.Lease.Only(kind.Scope{Namespace: metav1.NamespaceSystem}), rbac.Get).Named(rivalLease),
		),
		Discovered: []rbac.Discovered{
			{Verbs: []string{rbac.Get, rbac.List, rbac.Watch, rbac.Patch}, Wants: wants},
			{Verbs: []string{rbac.Patch}, Subresource: "status", Wants: func(api discovery.API) bool { return wants(api) && kinds.For(api.String()).Merges() }},
		},
		New: func(env *loop.Env) (loop.Syncer, error) { return newController(env, s) },
	}
}

type controller struct {
	Settings
	env        *loop.Env
	hubID      string
	clusters   cache.View[*v1alpha1.Cluster]
	policies   cache.View[*v1alpha1.PlacementPolicy]
	namespaces cache.View[kind.Object]
	secrets    func() *loop.Dynamic[*corev1.Secret]

	world  atomic.Pointer[world]
	desk   desk
	gates  gates
	guards []*loop.Dynamic[*kinds.Object]
}

func newController(env *loop.Env, s Settings) (*controller, error) {
	c := &controller{
		Settings: s, env: env, clusters: loop.Cached(env, member.Cluster), policies: loop.Cached(env, member.Policy),
		namespaces: loop.Cached(env, kind.Namespace.Metadata()), gates: gates{wake: env.Wake},
	}
	system, ok := c.namespaces.Get("", metav1.NamespaceSystem)
	if !ok {
		return nil, errors.New("the hub has no kube-system namespace, whose UID marks its copies")
	}
	c.hubID = string(system.GetUID())
	c.world.Store(&world{})
	c.secrets = sync.OnceValue(func() *loop.Dynamic[*corev1.Secret] {
		return loop.Start(env.Cluster, member.Credentials, func(loop.Change[*corev1.Secret]) { c.wakeSetup() }, c.wakeSetup)
	})
	env.OnDiscovery(func(*discovery.Snapshot) { c.wakeSetup() })
	return c, nil
}

func (c *controller) wakeSetup() { c.env.Wake(setupKey) }

// memberKey returns the key under which an object is delivered to a member.
func memberKey(hub loop.Key, member string) loop.Key {
	hub.Kind += "@" + member
	return hub
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	switch key {
	case setupKey:
		c.setUp()
		return nil
	case guardKey:
		return c.guard(ctx)
	}
	resource, memberName, inMember := strings.Cut(key.Kind, "@")
	gate, limit := key.Kind, c.Workers[resource]
	if inMember && limit == 0 {
		gate, limit = "@"+memberName, memberWorkers
	}
	if limit > 0 {
		if !c.gates.enter(gate, limit, key) {
			return nil
		}
		defer c.gates.leave(gate)
	}
	w := c.world.Load()
	hubKey := loop.Key{Kind: resource, Namespace: key.Namespace, Name: key.Name}
	k := w.kinds[resource]
	switch {
	case k == nil:
		c.desk.forget(hubKey)
		return nil
	case inMember:
		return c.deliver(ctx, k, hubKey, w.member(memberName))
	case !w.listed:
		return nil // Objects bear on those of other kinds. Setup wakes them all.
	}
	p := &pass{controller: c, world: w, kind: k, key: key, now: time.Now(), warnings: sets.New[warning]()}
	if err := p.run(ctx); err != nil {
		return err
	}
	p.announce()
	return nil
}
