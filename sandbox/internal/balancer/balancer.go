// Package balancer gives addresses to a member's LoadBalancer Services and Ingresses. Nothing answers at them.
package balancer

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	networkinglisters "k8s.io/client-go/listers/networking/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

type balancer struct {
	client    kubernetes.Interface
	services  corelisters.ServiceLister
	ingresses networkinglisters.IngressLister
	// shared is the address of every Ingress. Services get those after last.
	shared, last netip.Addr
}

// Start serves the member of that number from 198.18.NUMBER.1, in the range set aside for benchmarks, until stop is called.
func Start(ctx context.Context, client kubernetes.Interface, member int) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	factory := informers.NewSharedInformerFactory(client, 0)
	services, ingresses := factory.Core().V1().Services(), factory.Networking().V1().Ingresses()
	b := &balancer{client: client, services: services.Lister(), ingresses: ingresses.Lister(), shared: netip.AddrFrom4([4]byte{198, 18, byte(member), 1})}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[bool]())
	wake := cache.ResourceEventHandlerFuncs{AddFunc: func(any) { queue.Add(true) }, UpdateFunc: func(_, _ any) { queue.Add(true) }}
	// These fail only on an informer that has been stopped.
	_, _ = services.Informer().AddEventHandler(wake)
	_, _ = ingresses.Informer().AddEventHandler(wake)
	factory.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() {
		factory.WaitForCacheSync(ctx.Done())
		for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
			if b.sync(ctx) {
				queue.Forget(key)
			} else {
				queue.AddRateLimited(key)
			}
			queue.Done(key)
		}
	})
	return func() {
		cancel()
		queue.ShutDown()
		running.Wait()
		factory.Shutdown()
	}
}

// sync reports whether everything now has its address.
func (b *balancer) sync(ctx context.Context) bool {
	services, _ := b.services.List(labels.Everything())
	ingresses, _ := b.ingresses.List(labels.Everything())
	if !b.last.IsValid() {
		b.last = highest(b.shared, services)
	}
	done := true
	for _, s := range services {
		if s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.Spec.LoadBalancerClass == nil && len(s.Status.LoadBalancer.Ingress) == 0 {
			_, err := b.client.CoreV1().Services(s.Namespace).Patch(ctx, s.Name, types.MergePatchType, assign(s, b.last.Next()), metav1.PatchOptions{}, "status")
			if err != nil {
				done = false
				continue
			}
			b.last = b.last.Next()
		}
	}
	for _, in := range ingresses {
		if err := b.serve(ctx, in); err != nil {
			done = false
		}
	}
	return done
}

func (b *balancer) serve(ctx context.Context, in *networkingv1.Ingress) (err error) {
	if len(in.Status.LoadBalancer.Ingress) == 0 {
		_, err = b.client.NetworkingV1().Ingresses(in.Namespace).Patch(ctx, in.Name, types.MergePatchType, assign(in, b.shared), metav1.PatchOptions{}, "status")
	}
	return err
}

// assign returns a patch that holds only for the object as it was seen, so that none gets a second address.
func assign(obj metav1.Object, address netip.Addr) []byte {
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"loadBalancer":{"ingress":[{"ip":%q}]}}}`, obj.GetResourceVersion(), address)
}

// highest skips the addresses that an earlier run gave out.
func highest(last netip.Addr, services []*corev1.Service) netip.Addr {
	own := netip.PrefixFrom(last, 24)
	for _, s := range services {
		for _, in := range s.Status.LoadBalancer.Ingress {
			if address, err := netip.ParseAddr(in.IP); err == nil && own.Contains(address) && last.Less(address) {
				last = address
			}
		}
	}
	return last
}
