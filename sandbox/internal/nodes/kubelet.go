package nodes

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
)

const kubeletWorkers = 32

// kubelet moves the pods of all simulated nodes through their lives.
type kubelet struct {
	client kubernetes.Interface
	nodes  map[string]*corev1.Node
	off    switches
	pods   listers.PodLister
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
	// remount holds the nodes whose volumes may have changed.
	remount workqueue.TypedRateLimitingInterface[string]

	mu     sync.Mutex
	lastIP netip.Addr
}

func newKubelet(client kubernetes.Interface, nodes map[string]*corev1.Node) *kubelet {
	return &kubelet{
		client:  client,
		nodes:   nodes,
		off:     newSwitches(nodes),
		queue:   newQueue[cache.ObjectName](),
		remount: newQueue[string](),
		lastIP:  podRange.Addr(),
	}
}

func newQueue[K comparable]() workqueue.TypedRateLimitingInterface[K] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[K](20*time.Millisecond, 2*time.Second))
}

var podRange = netip.MustParsePrefix("10.128.0.0/9")

func (k *kubelet) run(ctx context.Context) {
	factory := informers.NewSharedInformerFactoryWithOptions(k.client, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "spec.nodeName!=" }),
		informers.WithTransform(func(obj any) (any, error) {
			if pod, ok := obj.(*corev1.Pod); ok {
				pod.ManagedFields = nil
			}
			return obj, nil
		}))
	pods := factory.Core().V1().Pods()
	k.pods = pods.Lister()
	wake := func(obj any) {
		if pod, ok := obj.(*corev1.Pod); ok && k.nodes[pod.Spec.NodeName] != nil {
			k.queue.Add(cache.MetaObjectToName(pod))
		}
	}
	// These fail only on an informer that has been stopped.
	_ = pods.Informer().AddIndexers(mountIndexers)
	_, _ = pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, obj any) { wake(obj) }})
	factory.Start(ctx.Done())
	defer factory.Shutdown()
	factory.WaitForCacheSync(ctx.Done())
	k.skipUsedAddresses()

	var workers sync.WaitGroup
	workers.Go(func() { k.followPower(ctx) })
	workers.Go(func() { k.followMounts(ctx, pods.Informer()) })
	for range kubeletWorkers {
		workers.Go(func() { k.work(ctx) })
	}
	<-ctx.Done()
	k.queue.ShutDown()
	workers.Wait()
}

func (k *kubelet) work(ctx context.Context) {
	for {
		name, closed := k.queue.Get()
		if closed {
			return
		}
		if err := k.sync(ctx, name); err != nil && !apierrors.IsNotFound(err) {
			k.queue.AddRateLimited(name)
		} else {
			k.queue.Forget(name)
		}
		k.queue.Done(name)
	}
}

func (k *kubelet) sync(ctx context.Context, name cache.ObjectName) error {
	pod, err := k.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil || k.nodes[pod.Spec.NodeName] == nil || k.off[pod.Spec.NodeName].Load() {
		return err
	}
	next := advance(pod, time.Now().Truncate(time.Second))
	if next.wait > 0 {
		k.queue.AddAfter(name, next.wait)
	}
	api := k.client.CoreV1().Pods(pod.Namespace)
	if !equality.Semantic.DeepEqual(next.status, pod.Status) {
		pod = pod.DeepCopy()
		pod.Status = next.status
		k.assignAddresses(pod)
		if _, err := api.UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if !next.remove {
		return nil
	}
	return api.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
}

func (k *kubelet) skipUsedAddresses() {
	pods, _ := k.pods.List(labels.Everything())
	for _, pod := range pods {
		if ip, err := netip.ParseAddr(pod.Status.PodIP); err == nil && podRange.Contains(ip) && k.lastIP.Less(ip) {
			k.lastIP = ip
		}
	}
}

func (k *kubelet) assignAddresses(pod *corev1.Pod) {
	status := &pod.Status
	status.HostIP = k.nodes[pod.Spec.NodeName].Status.Addresses[0].Address
	status.HostIPs = []corev1.HostIP{{IP: status.HostIP}}
	if status.PodIP != "" || status.Phase == corev1.PodPending {
		return
	}
	if pod.Spec.HostNetwork {
		status.PodIP, status.PodIPs = status.HostIP, []corev1.PodIP{{IP: status.HostIP}}
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastIP = k.lastIP.Next()
	b := k.lastIP.As4()
	v6 := netip.MustParseAddr(fmt.Sprintf("fd00:10:128::%x:%02x%02x", b[1], b[2], b[3]))
	status.PodIP, status.PodIPs = k.lastIP.String(), []corev1.PodIP{{IP: k.lastIP.String()}, {IP: v6.String()}}
}
