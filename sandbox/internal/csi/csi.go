// Package csi simulates the sidecars of a CSI driver: provisioner, resizer and attacher. Its volumes hold nothing.
package csi

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// DriverName is the name of the simulated driver.
const DriverName = "csi.sandbox.flyball.io"

const className = "sandbox"

type driver struct{ client kubernetes.Interface }

// Start creates the StorageClass "sandbox", which is not the default, and serves the driver until stop is called.
func Start(ctx context.Context, client kubernetes.Interface) (stop func(), err error) {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: className}, Provisioner: DriverName, AllowVolumeExpansion: new(true)}
	if _, err := client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("create StorageClass %s: %w", className, err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	d, factory := driver{client}, informers.NewSharedInformerFactory(client, 0)
	var running sync.WaitGroup
	running.Go(follow[*corev1.PersistentVolumeClaim](ctx, factory.Core().V1().PersistentVolumeClaims().Informer(), d.syncClaim))
	running.Go(follow[*corev1.PersistentVolume](ctx, factory.Core().V1().PersistentVolumes().Informer(), d.syncVolume))
	running.Go(follow[*storagev1.VolumeAttachment](ctx, factory.Storage().V1().VolumeAttachments().Informer(), d.syncAttachment))
	factory.Start(ctx.Done())
	return func() {
		cancel()
		running.Wait()
		factory.Shutdown()
	}, nil
}

// follow returns a loop that hands a copy of each new or changed object to act, and again after an error.
func follow[T interface{ DeepCopy() T }](ctx context.Context, informer cache.SharedIndexInformer, act func(context.Context, T) error) func() {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 5*time.Second))
	wake := func(obj any) { queue.Add(cache.MetaObjectToName(obj.(metav1.Object)).String()) }
	// This fails only on an informer that has been stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, obj any) { wake(obj) }})
	context.AfterFunc(ctx, queue.ShutDown)
	return func() {
		for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
			if obj, exists, _ := informer.GetStore().GetByKey(key); exists && act(ctx, obj.(T).DeepCopy()) != nil {
				queue.AddRateLimited(key)
			} else {
				queue.Forget(key)
			}
			queue.Done(key)
		}
	}
}
