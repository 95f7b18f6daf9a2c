package why

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// connection is the result of connecting to a cluster.
type connection struct {
	reader *reader
	err    error
}

// cluster reaches a member with the credentials that the hub keeps for it, if the user may read those.
func (g *gatherer) cluster(ctx context.Context, name string) (*reader, error) {
	c, tried := g.clusters[name]
	if !tried {
		c.reader, c.err = g.dial(ctx, name)
		if c.err != nil {
			c.err = fmt.Errorf("reach the member: %w", c.err)
		}
		g.clusters[name] = c
	}
	return c.reader, c.err
}

func (g *gatherer) dial(ctx context.Context, name string) (*reader, error) {
	hub := g.clusters[""].reader
	cluster, err := typed[v1alpha1.Cluster](hub.get(ctx, diagnosis.ClusterRef(name)))
	if err != nil {
		return nil, err
	}
	secret, err := typed[corev1.Secret](hub.fetch(ctx, whole(kind.Secret, "", ""), member.Namespace, cluster.Spec.SecretRef.Name))
	if err != nil {
		return nil, err
	}
	config, err := member.CommandConfig(cluster, secret)
	if err != nil {
		return nil, err
	}
	return connect(ctx, config, &g.requests)
}

// unreadyMembers returns, for each of an object's members, whether its Cluster is known not to be ready.
func (g *gatherer) unreadyMembers(ctx context.Context, obj object) map[string]bool {
	record, _ := placement.ReadRecord(obj.GetAnnotations()) // The diagnosis reports a bad one.
	unready := map[string]bool{}
	for name := range record.Members {
		// If the Cluster cannot be read, the hub's report on the object decides.
		cluster, err := typed[v1alpha1.Cluster](g.clusters[""].reader.get(ctx, diagnosis.ClusterRef(name)))
		unready[name] = err == nil && !member.Ready(cluster)
	}
	return unready
}

// typed gives the result of a read its type.
func typed[T any](obj object, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	out := new(T)
	return out, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, out)
}
