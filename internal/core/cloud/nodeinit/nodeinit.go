// Package nodeinit gives a new Node what the cloud knows of it, and keeps every Node's addresses current.
package nodeinit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/flyball-io/flyball/internal/core/cloud/provider"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Name is the controller's.
const Name = "cloud-node-controller"

// Controller declares the controller. It asks the cloud for each Node's addresses once a period.
func Controller(source *provider.Source, period time.Duration) loop.Controller {
	return loop.Controller{
		Name: Name, Aliases: []string{"cloud-node"}, Account: "node-controller",
		Summary: "Gives a new Node its provider ID, zone and addresses from the cloud",
		Family:  loop.Core, Partition: loop.Singleton, Events: true, Workers: 8,
		Watches: []loop.Watch{loop.On(kind.Node, (*controller).nodeChanged)},
		Rights:  []rbac.Right{rbac.May(kind.Node, rbac.Patch), rbac.May(kind.Node, rbac.Patch).Sub("status")},
		New: func(env *loop.Env) (loop.Syncer, error) {
			cloud, err := source.Open(env)
			if err != nil {
				return nil, err
			}
			return &controller{env: env, nodes: loop.Cached(env, kind.Node), api: client.For(env.Client, kind.Node), machines: cloud.Machines(), period: period}, nil
		},
	}
}

type controller struct {
	env      *loop.Env
	nodes    cache.View[*corev1.Node]
	api      client.Objects[*corev1.Node]
	machines cloudprovider.InstancesV2
	period   time.Duration
}

// nodeChanged ignores a change of addresses. A kubelet that sets its own would otherwise be fought without end.
func (c *controller) nodeChanged(change loop.Change[*corev1.Node]) {
	const provided = cloudapi.AnnotationAlphaProvidedIPAddr
	if change.Added() || change.Deleted() {
		change.Wake(loop.KeyOf(change.Object()))
		return
	}
	newlyTainted := uninitialised(change.New) && !uninitialised(change.Old)
	if newlyTainted || change.Old.Annotations[provided] != change.New.Annotations[provided] {
		change.Wake(loop.KeyOf(change.Object()))
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	node, ok := c.nodes.Get("", key.Name)
	if !ok {
		c.env.Degrade(key.Name, nil)
		return nil
	}
	c.env.WakeAfter(key, wait.Jitter(c.period, 0.1))
	wanted, err := c.ask(ctx, node)
	failure := err
	if err == nil && wanted != nil {
		err = client.IgnoreGone(c.apply(ctx, node, wanted))
		// What the API server refuses to store is the provider's failure too.
		if apierrors.IsInvalid(err) {
			failure = err
		}
	}
	c.env.Degrade(key.Name, failure)
	if failure != nil {
		c.env.Event(node, corev1.EventTypeWarning, "CloudNodeSyncFailed", failure.Error())
	}
	return err
}

func (c *controller) apply(ctx context.Context, node *corev1.Node, wanted *cloudprovider.InstanceMetadata) error {
	// The addresses go first, so that no pod is scheduled to a Node without them.
	node, err := c.setAddresses(ctx, node, wanted.NodeAddresses)
	if err != nil || !uninitialised(node) {
		return err
	}
	if _, err := c.api.Edit(ctx, node, func(node *corev1.Node) { initialise(node, wanted) }); err != nil {
		return fmt.Errorf("initialise the node: %w", err)
	}
	c.env.Event(node, corev1.EventTypeNormal, "Synced", "Initialised the Node from the cloud")
	loop.Log(ctx).Info("initialised node", "providerID", wanted.ProviderID, "zone", wanted.Zone)
	return nil
}

// ask returns the instance, with the addresses that the Node should show, or nil if there is nothing to go by.
func (c *controller) ask(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	if c.machines == nil {
		if uninitialised(node) {
			return nil, errors.New("the cloud provider does not serve instances")
		}
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, provider.Patience)
	defer cancel()
	instance, err := c.machines.InstanceMetadata(ctx, node.DeepCopy())
	switch {
	case errors.Is(err, cloudprovider.InstanceNotFound) && !uninitialised(node):
		// The Node is not the cloud's, or is about to be deleted.
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("ask the cloud for the instance: %w", err)
	case instance == nil:
		return nil, nil
	}
	wanted := *instance
	wanted.NodeAddresses, err = addressesFor(node, instance.NodeAddresses)
	return &wanted, err
}

func (c *controller) setAddresses(ctx context.Context, node *corev1.Node, addresses []corev1.NodeAddress) (*corev1.Node, error) {
	if slices.Equal(node.Status.Addresses, addresses) {
		return node, nil
	}
	// A strategic patch would merge addresses of the same type.
	list, err := json.Marshal(addresses)
	if err == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"addresses":%s}}`, node.ResourceVersion, list)
		node, err = c.api.Sub("status").Patch(ctx, node, types.MergePatchType, patch)
	}
	if err != nil {
		return nil, fmt.Errorf("set the node's addresses: %w", err)
	}
	loop.Log(ctx).Info("set node addresses", "addresses", string(list))
	return node, nil
}
