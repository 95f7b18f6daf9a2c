// Package loadbalancer keeps a balancer in the cloud for each Service of type LoadBalancer.
package loadbalancer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudprovider "k8s.io/cloud-provider"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/flyball-io/flyball/internal/core/cloud/provider"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// Name is the controller's.
const Name = "service-lb-controller"

const syncFailed = "SyncLoadBalancerFailed"

// Controller declares the controller, which asks for so many balancers at once.
func Controller(source *provider.Source, workers int) loop.Controller {
	return loop.Controller{
		Name: Name, Aliases: []string{"service"}, Account: "service-controller", Queue: "service",
		Summary: "Keeps a balancer in the cloud for each Service of type LoadBalancer",
		// A Service that had a balancer before it was federated could otherwise never be deleted.
		Skip:   loop.Skip{Kind: kind.Service, Unless: Leaving},
		Family: loop.Core, Partition: loop.Singleton, Events: true, EventSource: "service-controller", Workers: workers,
		Watches: []loop.Watch{loop.On(kind.Service, (*controller).serviceChanged), loop.On(kind.Node, (*controller).nodeChanged)},
		// The stock role can change a Service's finalizers only through its status.
		Rights: []rbac.Right{rbac.May(kind.Service, rbac.Patch).Sub("status")},
		New: func(env *loop.Env) (loop.Syncer, error) {
			cloud, err := source.Open(env)
			if err != nil {
				return nil, err
			}
			c := &controller{
				env: env, cloud: cloud, services: loop.Cached(env, kind.Service), nodes: loop.Cached(env, kind.Node),
				status: client.For(env.Client, kind.Service).Sub("status"),
			}
			c.balancers, c.served = cloud.LoadBalancer()
			if !c.served {
				env.Log().Info("the cloud provider does not serve load balancers")
			}
			return c, nil
		},
	}
}

type controller struct {
	env       *loop.Env
	cloud     *provider.Cloud
	balancers cloudprovider.LoadBalancer
	served    bool
	services  cache.View[*corev1.Service]
	nodes     cache.View[*corev1.Node]
	status    client.Objects[*corev1.Service]
	// hostsVersion counts the changes to the Nodes that balancers send to.
	hostsVersion atomic.Int64

	known reconcile.Memory[loop.Key, *balancer]
}

// balancer is what the cloud was last asked for. It is replaced, never changed.
type balancer struct {
	service *corev1.Service
	// hostsVersion is the controller's when the Nodes were read.
	hostsVersion int64
	// ensured means that the cloud did it. elsewhere means that it leaves the Service to another controller.
	ensured, elsewhere bool
}

func (c *controller) remember(b balancer) { c.known.Set(loop.KeyOf(b.service), &b) }

// forget also wakes the Services that the cloud has refused, which may be waiting for what was freed.
func (c *controller) forget(key loop.Key) {
	c.known.Delete(key)
	for other, b := range c.known.All() {
		if !b.ensured {
			c.env.Wake(other)
		}
	}
}

func (c *controller) serviceChanged(change loop.Change[*corev1.Service]) {
	if slices.ContainsFunc(change.Both(), func(s *corev1.Service) bool { return wanted(s) || Leaving(s) }) {
		change.Wake(loop.KeyOf(change.Object()))
	}
}

func (c *controller) nodeChanged(change loop.Change[*corev1.Node]) {
	if change.Replay || !hostChanged(change.Old, change.New) {
		return
	}
	c.hostsVersion.Add(1)
	for key := range c.known.All() {
		change.Wake(key)
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	if !c.served {
		return nil
	}
	service, exists := c.services.Get(key.Namespace, key.Name)
	last := c.known.Get(key)
	if last != nil && (!exists || last.service.UID != service.UID) {
		// The finalizer was removed by hand.
		if err := c.remove(ctx, last.service); err != nil {
			return err
		}
		c.forget(key)
		last = nil
	}
	switch {
	case exists && wanted(service):
		return client.IgnoreGone(c.serve(ctx, service, last))
	case exists && (last != nil || Leaving(service)):
		return client.IgnoreGone(c.release(ctx, service))
	}
	c.env.Degrade(key.String(), nil)
	return nil
}

func (c *controller) serve(ctx context.Context, service *corev1.Service, last *balancer) error {
	service, err := reconcile.EnsureFinalizer(ctx, c.status, service, finalizer)
	if err != nil {
		return err
	}
	switch {
	case !settledBy(last, service):
		return c.ensure(ctx, service)
	case last.hostsVersion != c.hostsVersion.Load():
		return c.updateHosts(ctx, service, *last)
	}
	return nil
}

// readHosts takes the version before the Nodes, so that a change in between causes another update.
func (c *controller) readHosts(service *corev1.Service) (nodes []*corev1.Node, version int64) {
	version = c.hostsVersion.Load()
	nodes = slices.DeleteFunc(c.nodes.All(), func(node *corev1.Node) bool { return !isHost(node) })
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	if len(nodes) == 0 {
		c.env.Event(service, corev1.EventTypeWarning, "UnAvailableLoadBalancer", "No Node can take the load balancer's traffic")
	}
	return nodes, version
}

func (c *controller) ensure(ctx context.Context, service *corev1.Service) error {
	// From here on there may be something to delete, and a change to the Nodes must wake the key.
	c.remember(balancer{service: service})
	nodes, hostsVersion := c.readHosts(service)
	verb := "update"
	if len(service.Status.LoadBalancer.Ingress) == 0 {
		verb = "create"
	}
	c.env.Event(service, corev1.EventTypeNormal, "EnsuringLoadBalancer", "Asking the cloud for the load balancer")
	var status *corev1.LoadBalancerStatus
	elsewhere, err := c.change(ctx, verb, service, syncFailed, func(ctx context.Context) (err error) {
		status, err = c.balancers.EnsureLoadBalancer(ctx, c.cloud.Cluster, service.DeepCopy(), nodes)
		if err == nil && status == nil {
			return errors.New("the provider returned no status")
		}
		return err
	})
	if retry, ok := errors.AsType[*cloudapi.RetryError](err); ok {
		c.env.WakeAfter(loop.KeyOf(service), retry.RetryAfter())
		return nil
	}
	if err != nil {
		return err
	}
	// There is no status if the call was only recorded.
	if !elsewhere && status != nil {
		written, err := c.status.Edit(ctx, service, func(s *corev1.Service) { s.Status.LoadBalancer = asStored(status) })
		if apierrors.IsInvalid(err) {
			c.env.Eventf(service, corev1.EventTypeWarning, syncFailed, "The provider's answer cannot be stored: %v", err)
		}
		if err != nil {
			return fmt.Errorf("write the load balancer's status: %w", err)
		}
		service = written
		c.env.Event(service, corev1.EventTypeNormal, "EnsuredLoadBalancer", "The cloud has set up the load balancer")
		loop.Log(ctx).Info("ensured load balancer", "hosts", len(nodes))
	}
	c.remember(balancer{service: service, hostsVersion: hostsVersion, ensured: true, elsewhere: elsewhere})
	return nil
}

func (c *controller) updateHosts(ctx context.Context, service *corev1.Service, b balancer) error {
	var nodes []*corev1.Node
	nodes, b.hostsVersion = c.readHosts(service)
	elsewhere, err := c.change(ctx, "update", service, "UpdateLoadBalancerFailed", func(ctx context.Context) error {
		return c.balancers.UpdateLoadBalancer(ctx, c.cloud.Cluster, service.DeepCopy(), nodes)
	})
	// After a failure the whole balancer is asked for, since it may have been deleted in the cloud.
	b.ensured = err == nil
	c.remember(b)
	if err == nil && !elsewhere {
		c.env.Event(service, corev1.EventTypeNormal, "UpdatedLoadBalancer", "The load balancer now sends to the present Nodes")
		loop.Log(ctx).Info("updated the load balancer's hosts", "hosts", len(nodes))
	}
	return err
}

// release deletes the balancer, and only then lets the Service go.
func (c *controller) release(ctx context.Context, service *corev1.Service) error {
	if err := c.remove(ctx, service); err != nil {
		return err
	}
	_, err := c.status.Edit(ctx, service, func(s *corev1.Service) {
		reconcile.RemoveFinalizer(s, finalizer)
		if s.Spec.LoadBalancerClass == nil {
			s.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		}
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the finalizer: %w", err)
	}
	c.forget(loop.KeyOf(service))
	return nil
}

func (c *controller) remove(ctx context.Context, service *corev1.Service) error {
	c.env.Event(service, corev1.EventTypeNormal, "DeletingLoadBalancer", "Asking the cloud to delete the load balancer")
	_, err := c.change(ctx, "delete", service, syncFailed, func(ctx context.Context) error {
		return c.balancers.EnsureLoadBalancerDeleted(ctx, c.cloud.Cluster, service.DeepCopy())
	})
	if err == nil {
		c.env.Event(service, corev1.EventTypeNormal, "DeletedLoadBalancer", "The cloud has deleted the load balancer")
		loop.Log(ctx).Info("deleted load balancer")
	}
	return err
}

// change calls the cloud, and names a failure in an Event with the reason and in the controller's health.
// A provider's wish to be asked again later is returned, and is no failure.
func (c *controller) change(ctx context.Context, verb string, service *corev1.Service, reason string, call func(context.Context) error) (elsewhere bool, _ error) {
	key := loop.KeyOf(service).String()
	bounded, cancel := context.WithTimeout(ctx, provider.Patience)
	defer cancel()
	err := c.cloud.Change(bounded, verb, "load balancer "+key, call)
	elsewhere = errors.Is(err, cloudprovider.ImplementedElsewhere)
	if elsewhere {
		err = nil
	}
	if _, later := errors.AsType[*cloudapi.RetryError](err); later || err == nil || reconcile.Interrupted(ctx, err) {
		c.env.Degrade(key, nil)
		return elsewhere, err
	}
	// Not wrapped: a NotFound from the provider's own requests does not mean that the Service is gone.
	err = fmt.Errorf("%s the load balancer: %s", verb, err.Error())
	c.env.Degrade(key, err)
	c.env.Event(service, corev1.EventTypeWarning, reason, err.Error())
	return false, err
}
