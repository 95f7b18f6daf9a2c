// Package gateway is the hub's end of the agents' tunnels. Package tunnel describes the protocol.
package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// Controller takes the connections of agents, and of whoever reaches a member through one.
func Controller(s Settings) loop.Controller {
	return loop.Controller{
		Name: "federation-gateway-controller", Aliases: []string{"gateway"}, Family: loop.Federation, Partition: loop.Singleton,
		Summary: "Enrols the members' agents and holds their tunnels; runs when --gateway-listen is given",
		OptIn:   s.Listen == "", Events: true, CRDs: member.CRDs,
		Watches: []loop.Watch{loop.Self(member.Cluster), loop.On(member.Credentials, (*controller).secretChanged)},
		Rights:  []rbac.Right{rbac.May(member.Cluster, rbac.Patch).Sub("status"), rbac.May(member.Credentials, rbac.Patch)},
		New: func(env *loop.Env) (loop.Syncer, error) {
			c := &controller{
				Settings: s, env: env, clusters: loop.Cached(env, member.Cluster), secrets: loop.Cached(env, member.Credentials),
				refusals: rate.NewLimiter(rate.Every(10*time.Second), 10),
			}
			if env.Client.Dry() {
				return c, nil
			}
			// A process that cannot listen fails here, and so gives way to one that can.
			var err error
			if c.address, err = s.advertised(); err != nil {
				return nil, err
			}
			env.Go(c.listen)
			return c, nil
		},
	}
}

type controller struct {
	Settings
	env      *loop.Env
	clusters cache.View[*v1alpha1.Cluster]
	secrets  cache.View[*corev1.Secret]
	// address is where the hub's processes reach this one.
	address string
	// refusals keeps strangers from filling the log.
	refusals *rate.Limiter

	// tunnels has each member's, oldest first. A slice is replaced, never changed.
	tunnels reconcile.Memory[string, []*agentTunnel]

	mu     sync.Mutex
	signer *signer
}

// agentTunnel is one connection of an agent.
type agentTunnel struct {
	// conn is the connection under TLS, which can be closed without a wait.
	conn        net.Conn
	session     *yamux.Session
	certificate *x509.Certificate
}

// signer is one version of the authority's Secret.
type signer struct {
	*tunnel.Authority
	secret *corev1.Secret
	server *tls.Config
}

// currentSigner fails until the first member has been invited.
func (c *controller) currentSigner() (*signer, error) {
	secret, ok := c.secrets.Get(member.Namespace, tunnel.AuthoritySecret)
	if !ok {
		return nil, errors.New("`flyball join --agent` has yet to make the authority")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.signer != nil && c.signer.secret == secret {
		return c.signer, nil
	}
	authority, err := tunnel.ParseAuthority(secret)
	var server *tls.Config
	if err == nil {
		server, err = authority.ServerConfig()
	}
	c.env.Degrade("Secret "+tunnel.AuthoritySecret, err)
	if err != nil {
		return nil, fmt.Errorf("use the authority: %w", err)
	}
	c.signer = &signer{Authority: authority, secret: secret, server: server}
	return c.signer, nil
}

func (c *controller) secretChanged(change loop.Change[*corev1.Secret]) {
	name := change.Object().Name
	for _, cluster := range c.clusters.All() {
		if name == tunnel.AuthoritySecret || name == cluster.Spec.SecretRef.Name {
			change.Wake(loop.KeyOf(cluster))
		}
	}
}

// lookUp returns a member that has an agent, and its Secret.
func (c *controller) lookUp(name string) (_ *v1alpha1.Cluster, _ *corev1.Secret, ok bool) {
	cluster, ok := c.clusters.Get("", name)
	if !ok || cluster.Spec.Agent == nil || cluster.DeletionTimestamp != nil {
		return nil, nil, false
	}
	secret, ok := c.secrets.Get(member.Namespace, cluster.Spec.SecretRef.Name)
	return cluster, secret, ok
}

// identify returns a Refusal unless the certificate is, at this moment, that of the member's agent.
func (c *controller) identify(name string, certificate *x509.Certificate) (tunnel.Identity, error) {
	signer, err := c.currentSigner()
	if err != nil {
		return tunnel.Identity{}, tunnel.ErrCertificate
	}
	id, err := signer.Identify(certificate, time.Now())
	if err != nil {
		return tunnel.Identity{}, err
	}
	_, secret, ok := c.lookUp(name)
	if !ok || id.Member != name || id.Enrolment != tunnel.Record(secret.Data).Enrolment() {
		return tunnel.Identity{}, tunnel.ErrCertificate
	}
	return id, nil
}

// Sync ends a member's tunnels that are no longer good. If one is left, it says on the Cluster where that is.
func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	var expires time.Time
	for _, t := range c.tunnels.Get(key.Name) {
		id, err := c.identify(key.Name, t.certificate)
		if err != nil {
			loop.Log(ctx).Info("cutting off the agent", "cause", err)
			c.remove(key.Name, t)
			continue
		}
		expires = id.Expires
		c.env.WakeAfter(key, time.Until(expires))
	}
	cluster, _, ok := c.lookUp(key.Name)
	if !ok || expires.IsZero() {
		return nil
	}
	_, err := client.For(c.env.Client, member.Cluster).Sub("status").Edit(ctx, cluster, func(cluster *v1alpha1.Cluster) {
		cluster.Status.Gateway = c.address
		cluster.Status.CredentialsExpire = new(metav1.NewTime(expires.Local()))
	})
	return client.IgnoreGone(err)
}

// maxTunnels is how many a member may have. An agent that has come back may still have a dead one here, and it may have replicas.
const maxTunnels = 4

func (c *controller) add(name string, t *agentTunnel) {
	all := c.tunnels.Update(name, func(all *[]*agentTunnel) bool {
		*all = append(slices.Clone(*all), t)
		return true
	})
	if len(all) > maxTunnels {
		c.remove(name, all[0])
	}
	// The member may have left since the tunnel was admitted.
	c.env.Wake(loop.Key{Name: name})
}

func (c *controller) remove(name string, t *agentTunnel) {
	c.tunnels.Update(name, func(all *[]*agentTunnel) bool {
		*all = slices.DeleteFunc(slices.Clone(*all), func(other *agentTunnel) bool { return other == t })
		return len(*all) > 0
	})
	_ = t.conn.Close()
}

// open returns a stream in the member's newest tunnel, or a Refusal.
func (c *controller) open(name string) (net.Conn, error) {
	for _, t := range slices.Backward(c.tunnels.Get(name)) {
		if stream, err := t.session.Open(); err == nil {
			return stream, nil
		}
	}
	return nil, tunnel.ErrNotConnected
}
