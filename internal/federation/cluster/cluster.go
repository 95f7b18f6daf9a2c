// Package cluster probes the members and keeps their status, and joins and unjoins them.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// Settings tune the probes.
type Settings struct {
	Period, Timeout time.Duration
	// Threshold is how many probes in a row must fail before a ready member is unready.
	Threshold int
}

// Reasons of the Ready condition.
const (
	reasonReady       = "ClusterReady"
	reasonUnready     = "ClusterNotReady"
	reasonUnreachable = "ClusterNotReachable"
	reasonRejected    = "CredentialsRejected"
	reasonExpired     = "CredentialsExpired"
	reasonUnusable    = "CredentialsUnusable"
	reasonDuplicate   = "JoinedTwice"
	reasonHub         = "IsTheHub"
	reasonOther       = "DifferentCluster"
)

// Controller keeps the status of each Cluster.
func Controller(s Settings) loop.Controller {
	return loop.Controller{
		Name: "federation-cluster-controller", Family: loop.Federation, Partition: loop.Singleton,
		Summary: "Probes the member clusters, and records their zones, region and version",
		// A probe that hangs holds a worker, so there is one for every member.
		Workers: 1024, Events: true, Timers: true, CRDs: member.CRDs,
		Watches: []loop.Watch{loop.Self(member.Cluster), loop.Reads(kind.Namespace.Metadata())},
		Rights: []rbac.Right{
			rbac.May(member.Cluster, rbac.Patch).Sub("status"), rbac.ToWatch(member.Credentials),
			// Only members with an account need this, to have their tokens renewed.
			rbac.May(member.Credentials, rbac.Patch).IfGranted(),
		},
		New: func(env *loop.Env) (loop.Syncer, error) {
			c := &controller{
				Settings: s, env: env, clusters: loop.Cached(env, member.Cluster), namespaces: loop.Cached(env, kind.Namespace.Metadata()),
				holders: map[string]types.UID{},
			}
			c.secrets = sync.OnceValue(func() *loop.Dynamic[*corev1.Secret] {
				return loop.Start(env.Cluster, member.Credentials, func(loop.Change[*corev1.Secret]) { c.wakeAll() }, c.wakeAll)
			})
			for _, cluster := range c.clusters.All() {
				if id := cluster.Status.ID; id != "" && (c.holders[id] == "" || member.Ready(cluster)) {
					c.holders[id] = cluster.UID
				}
			}
			return c, nil
		},
	}
}

type controller struct {
	Settings
	env        *loop.Env
	clusters   cache.View[*v1alpha1.Cluster]
	namespaces cache.View[kind.Object]
	secrets    func() *loop.Dynamic[*corev1.Secret]

	probers reconcile.Memory[string, *prober]

	mu sync.Mutex
	// holders has, for each member's ID, the UID of the Cluster that has joined it.
	holders map[string]types.UID
}

func (c *controller) wakeAll() {
	for _, cluster := range c.clusters.All() {
		c.env.Wake(loop.KeyOf(cluster))
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	cluster, ok := c.clusters.Get("", key.Name)
	if !ok {
		c.setProber(key.Name, nil)
		c.env.Timers.Set(key.Name, nil)
		c.env.Degrade("member "+key.Name, nil)
		c.env.Degrade("token of "+key.Name, nil)
		return nil
	}
	if c.secrets().Err() != nil {
		return nil //nolint:nilerr // Credentials that cannot be read say nothing about the member. The watch wakes it.
	}
	status := *cluster.Status.DeepCopy()
	ready, decided := c.examine(ctx, cluster, &status)
	if !decided || ctx.Err() != nil {
		return ctx.Err()
	}
	// Fail-over counts from this time, perhaps on another machine.
	ready.LastTransitionTime = metav1.NewTime(c.env.Timers.ToServer(time.Now()))
	meta.SetStatusCondition(&status.Conditions, ready)
	_, err := client.For(c.env.Client, member.Cluster).Sub("status").Edit(ctx, cluster, func(c *v1alpha1.Cluster) { c.Status = status })
	if err != nil {
		return client.IgnoreGone(err)
	}
	c.report(ctx, cluster, ready)
	c.renewToken(ctx, cluster, ready)
	return nil
}

// examine brings the status up to date, probing if that is due. While failures are below the threshold, nothing is decided.
func (c *controller) examine(ctx context.Context, cluster *v1alpha1.Cluster, status *v1alpha1.ClusterStatus) (_ metav1.Condition, decided bool) {
	p, err := c.proberOf(cluster)
	if err != nil {
		c.setProber(cluster.Name, nil)
		return unready(reasonUnusable, fmt.Sprintf("Secret %s/%s: %v", member.Namespace, cluster.Spec.SecretRef.Name, err)), true
	}
	if cluster.Spec.Agent == nil {
		status.CredentialsExpire = p.token.expiry()
	}
	if !time.Now().Before(p.due) {
		p.probe(ctx, c.Timeout)
		p.due = time.Now().Add(c.Period)
		if ctx.Err() != nil {
			return metav1.Condition{}, false
		}
		c.carryFailures(cluster, p)
	}
	c.env.WakeAfter(loop.KeyOf(cluster), time.Until(p.due))
	if p.failures > 0 {
		if old := member.Readiness(cluster); old != nil && old.Reason == p.failure.Reason {
			// The errors of one outage vary in wording, and each would cost a write.
			return *old, true
		}
		return p.failure, p.failures >= c.Threshold || !member.Ready(cluster)
	}
	if refusal, refused := c.checkIdentity(cluster, p.id); refused {
		return refusal, true
	}
	status.ID = p.id
	status.Version = p.version
	status.Connection = p.connection
	if zones, region, known := p.topology(); known {
		status.Zones = zones
		status.Region = region
	}
	return metav1.Condition{Type: v1alpha1.ClusterReady, Status: metav1.ConditionTrue, Reason: reasonReady, Message: "/readyz answers ok"}, true
}

// carryFailures lets the probes that fail in a row add up across holders of the claim. It stores the time of each, and at most
// one a period, so holders that follow each other quickly do not reach the threshold sooner than one holder would.
func (c *controller) carryFailures(cluster *v1alpha1.Cluster, p *prober) {
	if p.failures == 0 || !member.Ready(cluster) {
		c.env.Timers.Set(cluster.Name, nil)
		return
	}
	failed := map[string]time.Time{}
	id := func(n int) string {
		return fmt.Sprint(p.connection, "/", member.Readiness(cluster).LastTransitionTime.Unix(), "/", n)
	}
	var last time.Time
	for n := range c.Threshold {
		at := c.env.Timers.Get(cluster.Name, id(n))
		beforeOutage := at.Before(c.env.Timers.AfterOutage(at, 0))
		if !at.IsZero() && !beforeOutage {
			failed[id(n)] = at
			last = at
		}
	}
	if time.Since(last) >= c.Period {
		failed[id(len(failed))] = time.Now()
	}
	p.failures = max(p.failures, len(failed))
	c.env.Timers.Set(cluster.Name, failed)
}

func unready(reason, message string) metav1.Condition {
	const longest = 1000
	return metav1.Condition{Type: v1alpha1.ClusterReady, Status: metav1.ConditionFalse, Reason: reason, Message: message[:min(len(message), longest)]}
}

// checkIdentity refuses a cluster that is the hub or another member. Otherwise it records the Cluster as the holder of the ID.
func (c *controller) checkIdentity(cluster *v1alpha1.Cluster, id string) (metav1.Condition, bool) {
	if hub, ok := c.namespaces.Get("", metav1.NamespaceSystem); ok && string(hub.GetUID()) == id {
		return unready(reasonHub, "the hub cannot be its own member: each object would be its own copy"), true
	}
	if cmp.Or(cluster.Spec.ID, id) != id {
		return unready(reasonOther, "the cluster that answers has the ID "+id+", which is not spec.id"), true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.clusters.All() {
		if other.UID == c.holders[id] && other.UID != cluster.UID {
			return unready(reasonDuplicate, "the same cluster is joined as "+other.Name), true
		}
	}
	maps.DeleteFunc(c.holders, func(_ string, holder types.UID) bool { return holder == cluster.UID })
	c.holders[id] = cluster.UID
	return metav1.Condition{}, false
}

func (c *controller) proberOf(cluster *v1alpha1.Cluster) (*prober, error) {
	secret, ok := c.secrets().Get(member.Namespace, cluster.Spec.SecretRef.Name)
	if !ok {
		return nil, errors.New("not found")
	}
	p := c.probers.Get(cluster.Name)
	if p != nil && p.connection == member.Connection(cluster, secret) {
		return p, nil
	}
	p, err := newProber(c.env, cluster, secret)
	if err == nil {
		c.setProber(cluster.Name, p)
	}
	return p, err
}

// setProber disconnects the old prober, if any. p may be nil.
func (c *controller) setProber(name string, p *prober) {
	if old := c.probers.Get(name); old != nil {
		old.disconnect()
	}
	c.probers.SetOrDelete(name, p, p != nil)
}

// report names an unready member in the health of the controller, and a change of reason in an Event.
func (c *controller) report(ctx context.Context, before *v1alpha1.Cluster, ready metav1.Condition) {
	var problem error
	eventType := corev1.EventTypeNormal
	if ready.Status != metav1.ConditionTrue {
		problem = errors.New(ready.Message)
		eventType = corev1.EventTypeWarning
	}
	c.env.Degrade("member "+before.Name, problem)
	if old := member.Readiness(before); old == nil || old.Reason != ready.Reason {
		c.env.Event(before, eventType, ready.Reason, ready.Message)
		loop.Log(ctx).Info("readiness changed", "reason", ready.Reason)
	}
}
