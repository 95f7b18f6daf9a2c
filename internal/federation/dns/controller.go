// Package dns gives federated Services names that follow their healthy members. It reads only the hub.
//
// One key reads the zone into a cache, on a timer and after a failed change. Each Service's key compares
// its plan with that cache, and queues the difference. Package batch takes it from there to the provider.
package dns

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// Finalizer holds a Service until its records are gone.
const Finalizer = "flyball.io/service-dns"

// DefaultRefreshPeriod is that of Settings.
const DefaultRefreshPeriod = time.Minute

// zoneKey has no namespace, so it is no Service's.
var zoneKey = loop.Key{Name: "zone"}

// Controller keeps the names in the zone of the provider that connect returns.
func Controller(s Settings, connect zone.Connector, resolver Resolver) loop.Controller {
	return loop.Controller{
		Name: "federation-service-dns-controller", Aliases: []string{"service-dns"}, Family: loop.Federation, Partition: loop.Singleton,
		Summary: "Gives federated Services global, region and zone names; runs when a DNS provider is named",
		OptIn:   s.Provider == "", Events: true, CRDs: member.CRDs,
		Watches: []loop.Watch{
			loop.On(kind.Service, (*controller).serviceChanged),
			loop.On(member.Cluster, (*controller).clusterChanged),
		},
		Rights: []rbac.Right{rbac.May(kind.Service, rbac.Patch), rbac.May(kind.Namespace, rbac.Get).Named(metav1.NamespaceSystem)},
		New: func(env *loop.Env) (loop.Syncer, error) {
			env.Wake(zoneKey)
			return &controller{
				settings: s, period: cmp.Or(s.RefreshPeriod.Duration, DefaultRefreshPeriod), connect: connect, resolver: resolver, env: env,
				services: loop.Cached(env, kind.Service), clusters: loop.Cached(env, member.Cluster),
				zoneCache: newZoneCache(),
			}, nil
		},
	}
}

type controller struct {
	settings Settings
	period   time.Duration
	connect  zone.Connector
	resolver Resolver
	env      *loop.Env
	services cache.View[*corev1.Service]
	clusters cache.View[*v1alpha1.Cluster]

	// provider is set once, by zoneKey, before target.
	provider  zone.Provider
	target    atomic.Pointer[target]
	zoneCache *zoneCache

	// lookups has what is known of each Service's host names.
	lookups reconcile.Memory[loop.Key, map[string]lookup]
}

func relevant(service *corev1.Service) bool {
	return published(service) || reconcile.HasFinalizer(service, Finalizer)
}

func (c *controller) serviceChanged(change loop.Change[*corev1.Service]) {
	if slices.ContainsFunc(change.Both(), relevant) {
		change.Wake(loop.KeyOf(change.Object()))
	}
}

func (c *controller) clusterChanged(change loop.Change[*v1alpha1.Cluster]) {
	if change.Replay {
		return
	}
	if change.Added() || change.Deleted() || change.Old.Status.Region != change.New.Status.Region || !slices.Equal(change.Old.Status.Zones, change.New.Status.Zones) {
		c.wakeServices()
	}
}

func (c *controller) wakeServices() {
	for _, service := range c.services.All() {
		if relevant(service) {
			c.env.Wake(loop.KeyOf(service))
		}
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	if key != zoneKey {
		return c.syncService(ctx, key)
	}
	err := c.refresh(ctx)
	c.env.Degrade("DNS zone", err)
	c.env.Poll(zoneKey, c.period)
	return err
}
