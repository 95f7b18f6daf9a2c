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

// world is the kinds and the members at one moment. It is replaced, never changed.
type world struct {
	kinds map[string]*hubKind
	// members are sorted by name.
	members []*site
	// listed means that no watch on the hub is still starting, and whole that none is failing either.
	listed, whole bool
	// signature changes with anything that bears on a plan.
	signature string
}

// site is a member.
type site struct {
	placement.Site
	// probed is false until the Cluster has a Ready condition.
	probed bool
	// noticed is when this process first saw its present readiness.
	noticed time.Time
	// link is nil unless the member is ready.
	link *link
}

func (w *world) member(name string) *site {
	i, ok := slices.BinarySearchFunc(w.members, name, func(s *site, name string) int { return cmp.Compare(s.Name, name) })
	if !ok {
		return nil
	}
	return w.members[i]
}

// setUp starts and stops watches and connections, and wakes every object if that may change its plan.
func (c *controller) setUp() {
	old, w := c.world.Load(), &world{kinds: map[string]*hubKind{}, listed: true, whole: true}
	var signature strings.Builder
	c.setUpKinds(old, w)
	for _, name := range slices.Sorted(maps.Keys(w.kinds)) {
		err := w.kinds[name].err()
		w.listed, w.whole = w.listed && !errors.Is(err, cache.ErrUnsynced), w.whole && err == nil
		fmt.Fprintf(&signature, "%p %t\n", w.kinds[name], err == nil)
	}
	clusters := c.clusters.All()
	slices.SortFunc(clusters, func(a, b *v1alpha1.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	for _, cluster := range clusters {
		s := c.setUpMember(cluster, old.member(cluster.Name))
		w.members = append(w.members, s)
		fmt.Fprintf(&signature, "%v %t %p\n", s.Site, s.probed, s.link)
	}
	for _, s := range old.members {
		if next := w.member(s.Name); s.link != nil && (next == nil || next.link != s.link) {
			s.link.disconnect()
		}
	}
	w.signature = fmt.Sprint(w.listed, signature.String())
	c.world.Store(w)
	if w.signature != old.signature {
		c.env.Wake(guardKey)
		for _, k := range w.kinds {
			c.wakeKind(k)
		}
	}
}

func (c *controller) setUpKinds(old, w *world) {
	served := c.env.Discovery.Latest()
	for _, name := range append(slices.Clone(c.Resources), kinds.ServiceAccounts) {
		api, ok := served.Resource(schema.ParseGroupResource(name))
		if !ok || !api.Can(rbac.List, rbac.Watch, rbac.Patch) {
			c.env.Degrade(name, errors.New("the hub does not serve it"))
			continue
		}
		c.env.Degrade(name, nil)
		switch k := old.kinds[name]; {
		case c.env.Exclude.Has(api.Resource) || w.kinds[name] != nil:
		case k != nil && k.resource == api.Resource && k.hasStatus == slices.Contains(api.Subresources, "status"):
			w.kinds[name] = k
		default:
			w.kinds[name] = c.watchKind(api)
		}
	}
	for name, k := range old.kinds {
		if w.kinds[name] == k {
			continue
		}
		k.stop()
		for _, s := range old.members {
			s.link.stop(k)
		}
	}
}

func (c *controller) setUpMember(cluster *v1alpha1.Cluster, old *site) *site {
	s := &site{noticed: time.Now(), Site: placement.Site{
		Name: cluster.Name, Region: cluster.Status.Region, Labels: cluster.Labels, Taints: cluster.Spec.Taints, Ready: member.Ready(cluster),
	}}
	if old != nil && old.Ready == s.Ready {
		s.noticed = old.noticed
		s.link = old.link
	}
	s.Since = s.noticed
	if condition := member.Readiness(cluster); condition != nil {
		s.probed = true
		s.Since = c.graceStart(condition.LastTransitionTime.Time, s.noticed)
	}
	secret, ok := c.secrets().Get(member.Namespace, cluster.Spec.SecretRef.Name)
	// New credentials are used only once a probe has shown which cluster they lead to.
	if !s.Ready || !ok || member.Connection(cluster, secret) != cluster.Status.Connection || s.link != nil && s.link.id == cluster.Status.Connection {
		return s
	}
	config, err := member.Config(cluster, secret)
	if err == nil {
		s.link, err = c.connect(cluster.Name, cluster.Status.Connection, config)
	}
	c.env.Degrade("member "+cluster.Name, err)
	return s
}

// reprobeGrace is how long after an outage of the hub the members are given to be probed again.
const reprobeGrace = 10 * time.Second

// graceStart returns when the wait before a fail-over begins, for a Ready condition that changed at the given time on
// the hub's clock. What a Cluster says after an outage, or to a new holder, may be out of date,
// so the wait then lasts until a new probe.
func (c *controller) graceStart(transition, noticed time.Time) time.Time {
	since := c.env.Timers.FromServer(transition)
	if since.After(noticed) {
		since = noticed
	}
	notBefore := c.env.Timers.AfterOutage(since, min(c.FailoverAfter, reprobeGrace))
	if probed := noticed.Add(min(c.FailoverAfter, firstProbe)); probed.After(notBefore) {
		notBefore = probed
	}
	if since.Add(c.FailoverAfter).Before(notBefore) {
		return notBefore.Add(-c.FailoverAfter)
	}
	return since
}
