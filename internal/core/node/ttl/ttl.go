// Package ttl tells kubelets how long they may cache Secrets and ConfigMaps, which is longer in a larger cluster.
package ttl

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Controller keeps the annotation node.alpha.kubernetes.io/ttl.
var Controller = loop.Controller{
	Name: "ttl-controller", Aliases: []string{"ttl"}, Account: "ttl-controller", Queue: "ttlcontroller",
	Summary: "Tells kubelets how long to cache Secrets and ConfigMaps, by the cluster's size",
	Family:  loop.Core, Partition: loop.Singleton,
	Watches: []loop.Watch{loop.On(kind.Node, (*controller).nodeChanged)},
	Rights:  []rbac.Right{rbac.May(kind.Node, rbac.Patch)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{env: env, nodes: loop.Cached(env, kind.Node), api: client.For(env.Client, kind.Node)}, nil
	},
}

// step is a time to live, in seconds, for clusters of more than above Nodes.
type step struct {
	above   int
	seconds string
}

var steps = []step{{0, "0"}, {100, "15"}, {500, "30"}, {1000, "60"}, {2000, "300"}}

// settle returns the step for the count, coming from the step at. A cluster steps down only a tenth below where it stepped up, since
// each step rewrites every Node.
func settle(at, count int) int {
	for at+1 < len(steps) && count > steps[at+1].above {
		at++
	}
	for count < steps[at].above*9/10 {
		at--
	}
	return at
}

type controller struct {
	env   *loop.Env
	nodes cache.View[*corev1.Node]
	api   client.Objects[*corev1.Node]

	mu    sync.Mutex
	count int
	// at is the index of the present step.
	at int
}

func (c *controller) nodeChanged(change loop.Change[*corev1.Node]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := change.Object().Annotations[corev1.ObjectTTLAnnotationKey]
	switch {
	case change.Added():
		c.count++
	case change.Deleted():
		c.count--
	case held == steps[c.at].seconds:
		return
	}
	if change.Replay {
		// Go on from the last holder's step, so that taking over rewrites nothing.
		c.at = max(c.at, slices.IndexFunc(steps, func(s step) bool { return s.seconds == held }))
	}
	change.Wake(loop.KeyOf(change.Object()))
}

// seconds returns what every Node should say, and wakes them all if that has changed.
func (c *controller) seconds() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := settle(c.at, c.count); at != c.at {
		c.at = at
		for _, node := range c.nodes.All() {
			c.env.Wake(loop.KeyOf(node))
		}
	}
	return steps[c.at].seconds
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	want := c.seconds()
	node, ok := c.nodes.Get("", key.Name)
	if !ok || node.Annotations[corev1.ObjectTTLAnnotationKey] == want {
		return nil
	}
	if _, err := c.api.Merge(ctx, node, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, corev1.ObjectTTLAnnotationKey, want)
	}); err != nil {
		return client.IgnoreGone(fmt.Errorf("annotate the node: %w", err))
	}
	loop.Log(ctx).Info("set the cache time to live", "seconds", want)
	return nil
}
