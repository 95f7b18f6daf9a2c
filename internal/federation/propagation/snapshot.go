package propagation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// snapshot is the kinds and the members at one moment. It is replaced, never changed.
type snapshot struct {
	kinds map[string]*hubKind
	// members are sorted by name.
	members []*memberCluster
	// clusters are the members as placement sees them.
	clusters []placement.Cluster
	// listed means that no watch on the hub is still starting, and healthy that none is failing either.
	listed, healthy bool
	// signature changes with anything that bears on a plan.
	signature string
}

// memberCluster is a member, and the way to it.
type memberCluster struct {
	placement.Cluster
	// probed is false until the Cluster has a Ready condition.
	probed bool
	// noticed is when this instance first saw the member's present readiness.
	noticed time.Time
	// conn is nil unless the member is ready.
	conn *connection
}

// member returns nil if there is none of the name.
func (s *snapshot) member(name string) *memberCluster {
	i, ok := slices.BinarySearchFunc(s.members, name, func(m *memberCluster, name string) int { return cmp.Compare(m.Name, name) })
	if !ok {
		return nil
	}
	return s.members[i]
}

// setUp starts and stops watches and connections, and wakes every object if that may change its plan.
func (c *controller) setUp() {
	old := c.snapshot.Load()
	next := &snapshot{kinds: map[string]*hubKind{}, listed: true, healthy: true}
	var signature strings.Builder
	c.setUpKinds(old, next)
	for _, name := range slices.Sorted(maps.Keys(next.kinds)) {
		err := next.kinds[name].err()
		next.listed = next.listed && !errors.Is(err, cache.ErrUnsynced)
		next.healthy = next.healthy && err == nil
		fmt.Fprintf(&signature, "%p %t\n", next.kinds[name], err == nil)
	}
	clusters := c.clusters.All()
	slices.SortFunc(clusters, func(a, b *v1alpha1.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	for _, cluster := range clusters {
		m := c.setUpMember(cluster, old.member(cluster.Name))
		next.members = append(next.members, m)
		next.clusters = append(next.clusters, m.Cluster)
		fmt.Fprintf(&signature, "%v %t %p\n", m.Cluster, m.probed, m.conn)
	}
	for _, was := range old.members {
		is := next.member(was.Name)
		kept := is != nil && is.conn == was.conn
		if was.conn != nil && !kept {
			was.conn.disconnect()
		}
	}
	next.signature = fmt.Sprint(next.listed, signature.String())
	c.snapshot.Store(next)
	if next.signature != old.signature {
		c.env.Wake(installKey)
		for _, ns := range c.namespaces.All() {
			c.wakeTakeAll(ns)
		}
		for _, k := range next.kinds {
			c.wakeKind(k)
		}
	}
}

func (c *controller) setUpKinds(old, next *snapshot) {
	served := c.env.Discovery.Latest()
	for _, name := range append(slices.Clone(c.Resources), kinds.ServiceAccounts) {
		api, ok := served.Resource(schema.ParseGroupResource(name))
		if !ok || !api.Can(rbac.List, rbac.Watch, rbac.Patch) {
			c.env.Degrade(name, errors.New("the hub does not serve it"))
			continue
		}
		c.env.Degrade(name, nil)
		switch k := old.kinds[name]; {
		case c.env.Exclude.Has(api.Resource) || next.kinds[name] != nil:
		case k != nil && k.resource == api.Resource && k.hasStatus == slices.Contains(api.Subresources, "status"):
			next.kinds[name] = k
		default:
			next.kinds[name] = c.watchKind(api)
		}
	}
	for name, k := range old.kinds {
		if next.kinds[name] == k {
			continue
		}
		k.stop()
		for _, m := range old.members {
			m.conn.stop(k)
		}
	}
}

func (c *controller) setUpMember(cluster *v1alpha1.Cluster, old *memberCluster) *memberCluster {
	m := &memberCluster{noticed: time.Now(), Cluster: placement.Cluster{
		Name: cluster.Name, Region: cluster.Status.Region, Labels: cluster.Labels, Taints: cluster.Spec.Taints, Ready: member.Ready(cluster),
	}}
	if old != nil && old.Ready == m.Ready {
		m.noticed = old.noticed
		m.conn = old.conn
	}
	m.Since = m.noticed
	if condition := member.Readiness(cluster); condition != nil {
		m.probed = true
		m.Since = c.graceStart(condition.LastTransitionTime.Time, m.noticed)
	}
	secret, ok := c.secrets().Get(member.Namespace, cluster.Spec.SecretRef.Name)
	if !m.Ready || !ok {
		return m
	}
	// New credentials are used only once a probe has shown which cluster they lead to.
	probedWithThese := member.Connection(cluster, secret) == cluster.Status.Connection
	connected := m.conn != nil && m.conn.id == cluster.Status.Connection
	if !probedWithThese || connected {
		return m
	}
	config, err := member.Config(cluster, secret)
	if err == nil {
		m.conn, err = c.connect(cluster.Name, cluster.Status.Connection, config)
	}
	c.env.Degrade("member "+cluster.Name, err)
	return m
}

// reprobeGrace is how long after an outage of the hub the members are given to be probed again.
const reprobeGrace = 10 * time.Second

// graceStart returns when the wait before a fail-over begins, for a Ready condition that changed at the given time on
// the hub's clock. What a Cluster says after an outage, or to a new holder, may be out of date,
// so the wait then leaves time for a new probe.
func (c *controller) graceStart(transition, noticed time.Time) time.Time {
	since := c.env.Timers.FromServer(transition)
	if since.After(noticed) {
		since = noticed
	}
	end := c.env.Timers.Deadline(since, c.FailoverAfter, reprobeGrace)
	if probed := noticed.Add(min(c.FailoverAfter, firstProbeWait)); probed.After(end) {
		end = probed
	}
	return end.Add(-c.FailoverAfter)
}
