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
	"github.com/flyball-io/flyball/internal/federation/stages"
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
	if namespace == "" {
		return false
	}
	return namespace == member.Namespace || namespace == s.HubOnlyNamespace || strings.HasPrefix(namespace, "kube-")
}

// serves reports whether objects of the resource can be federated, if only as dependencies.
func (s Settings) serves(resource string) bool {
	return slices.Contains(s.Resources, resource) || resource == kinds.ServiceAccounts
}

const (
	// memberWorkers is how many of the workers one member can take, and so hold up by hanging.
	memberWorkers = 8
	workers       = 1024
	// reportDelay is how long a delivery or a new watch may take before the report mentions it. Waiting saves a write.
	reportDelay = 10 * time.Second
	// batchDelay is how long a change in one member waits for those in others, so that they share a write to the hub.
	batchDelay = 50 * time.Millisecond
)

var (
	setupKey   = loop.Key{Namespace: loop.EveryRange, Name: "setup"}
	installKey = loop.Key{Name: "install"}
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
		Rights: append(slices.Concat(installRights(), member.GrantRights(s.Resources), stages.HistoryRights(s.serves(kinds.Secrets))),
			rbac.ToWatch(member.Credentials),
			rbac.May(kind.Namespace, rbac.Get, rbac.Patch),
			rbac.May(kind.Lease.Only(kind.Scope{Namespace: metav1.NamespaceSystem}), rbac.Get).Named(managerLease),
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

	snapshot   atomic.Pointer[snapshot]
	deliveries deliveries
	limits     limits
	capacities capacities
	// installed belongs to installKey.
	installed []*loop.Dynamic[*kinds.Object]
}

func newController(env *loop.Env, s Settings) (*controller, error) {
	c := &controller{
		Settings: s, env: env, clusters: loop.Cached(env, member.Cluster), policies: loop.Cached(env, member.Policy),
		namespaces: loop.Cached(env, kind.Namespace.Metadata()), limits: limits{wake: env.Wake, pools: map[pool]*poolUse{}},
	}
	system, ok := c.namespaces.Get("", metav1.NamespaceSystem)
	if !ok {
		return nil, errors.New("the hub has no kube-system namespace, whose UID marks its copies")
	}
	c.hubID = string(system.GetUID())
	c.snapshot.Store(&snapshot{})
	c.secrets = sync.OnceValue(func() *loop.Dynamic[*corev1.Secret] {
		return loop.Start(env.Cluster, member.Credentials, func(loop.Change[*corev1.Secret]) { c.wakeSetup() }, c.wakeSetup)
	})
	env.OnDiscovery(func(*discovery.Snapshot) { c.wakeSetup() })
	return c, nil
}

func (c *controller) wakeSetup() { c.env.Wake(setupKey) }

// memberKey returns the key under which an object is delivered to a member.
func memberKey(hub loop.Key, member string) loop.Key {
	hub.Cluster = member
	return hub
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	switch key {
	case setupKey:
		c.setUp()
		return nil
	case installKey:
		return c.install(ctx)
	}
	switch key.Kind {
	case takeAllKind:
		return c.syncTakeAll(ctx, key)
	case capacityKind:
		return c.measure(ctx, key.Cluster)
	}
	if p, limit := c.poolOf(key); limit > 0 {
		if !c.limits.tryAcquire(p, limit, key) {
			return nil
		}
		defer c.limits.release(p)
	}
	snap := c.snapshot.Load()
	hubKey := loop.Key{Kind: key.Kind, Namespace: key.Namespace, Name: key.Name}
	k := snap.kinds[key.Kind]
	switch {
	case k == nil:
		c.deliveries.forget(hubKey)
		return nil
	case key.Cluster != "":
		return c.syncMember(ctx, k, hubKey, snap.member(key.Cluster))
	case !snap.listed:
		return nil // A plan can depend on objects of other kinds. setUp wakes every object once all are listed.
	}
	s := &hubSync{controller: c, snapshot: snap, kind: k, key: key, now: time.Now(), warnings: sets.New[warning]()}
	if err := s.run(ctx); err != nil {
		return err
	}
	s.recordEvents(ctx)
	return nil
}
