package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// prober follows one member over one connection. Only its Cluster's sync uses it.
type prober struct {
	connection string
	remote     *loop.Cluster
	server     *discovery.DiscoveryClient
	disconnect func()
	wake       func()
	// token is nil unless join made an account in the member.
	token *accountToken
	// nodes is nil until a probe has passed.
	nodes *loop.Dynamic[kind.Object]

	due         time.Time
	failures    int
	failure     metav1.Condition
	id, version string
}

func newProber(env *loop.Env, cluster *v1alpha1.Cluster, secret *corev1.Secret) (*prober, error) {
	config, err := member.Config(cluster, secret)
	if err != nil {
		return nil, err
	}
	p := &prober{connection: member.Connection(cluster, secret), token: storedToken(secret), wake: func() { env.Wake(loop.KeyOf(cluster)) }}
	if p.remote, p.disconnect, err = env.Connect(p.connection, config); err != nil {
		return nil, err
	}
	conn := p.remote.Client.Conn
	if p.server, err = discovery.NewDiscoveryClientForConfigAndClient(conn.Config(), conn.HTTP()); err != nil {
		p.disconnect()
		return nil, err
	}
	return p, nil
}

func (p *prober) probe(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := p.ask(ctx)
	if err == nil {
		p.failures = 0
		p.watchNodes()
		return
	}
	p.failures++
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case apierrors.IsUnauthorized(err) && p.token.expired():
		p.failure = unready(reasonExpired, "the token of its account ran out before it could be renewed; run `flyball join` again")
	case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
		p.failure = unready(reasonRejected, err.Error())
	case answered:
		p.failure = unready(reasonUnready, err.Error())
	default:
		p.failure = unready(reasonUnreachable, err.Error())
	}
}

func (p *prober) ask(ctx context.Context) error {
	if err := p.server.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
		return fmt.Errorf("ask /readyz: %w", err)
	}
	version, err := p.server.ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("ask /version: %w", err)
	}
	p.version = version.GitVersion
	// /readyz and /version need no credentials, so this read is what tests them.
	p.id, err = identify(ctx, p.remote.Client)
	return err
}

// identify returns what tells one cluster from another, whatever its address.
func identify(ctx context.Context, c *client.Client) (string, error) {
	ns, err := client.For(c, kind.Namespace).Get(ctx, "", metav1.NamespaceSystem)
	if err != nil {
		return "", fmt.Errorf("read the namespace kube-system: %w", err)
	}
	return string(ns.UID), nil
}

func (p *prober) watchNodes() {
	if p.nodes != nil {
		return
	}
	p.nodes = loop.Start(p.remote, kind.Node.Metadata(), func(c loop.Change[kind.Object]) {
		if c.Added() || c.Deleted() || !maps.Equal(c.Old.GetLabels(), c.New.GetLabels()) {
			p.wake()
		}
	}, p.wake)
}

// topology returns the Nodes' zones and their commonest region. known is false without Nodes,
// so a member that has scaled to none keeps its zones.
func (p *prober) topology() (zones []string, region string, known bool) {
	nodes := p.nodes.All()
	found := sets.New[string]()
	regions := map[string]int{}
	for _, node := range nodes {
		labels := node.GetLabels()
		found.Insert(cmp.Or(labels[corev1.LabelTopologyZone], labels[corev1.LabelFailureDomainBetaZone]))
		regions[cmp.Or(labels[corev1.LabelTopologyRegion], labels[corev1.LabelFailureDomainBetaRegion])]++
	}
	delete(regions, "")
	for _, name := range slices.Sorted(maps.Keys(regions)) {
		if regions[name] > regions[region] {
			region = name
		}
	}
	return sets.List(found.Delete("")), region, p.nodes.Err() == nil && len(nodes) > 0
}
