package nodes

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/flyball-io/flyball/sandbox/internal/csi"
)

// These index the pods that have claims.
const byNode, byClaim = "node", "claim"

var mountIndexers = cache.Indexers{
	byNode: func(obj any) ([]string, error) {
		if pod := obj.(*corev1.Pod); len(claimsOf(pod)) > 0 {
			return []string{pod.Spec.NodeName}, nil
		}
		return nil, nil
	},
	byClaim: func(obj any) ([]string, error) { return claimsOf(obj.(*corev1.Pod)), nil },
}

// claimsOf returns the keys of the claims that the pod keeps mounted.
func claimsOf(pod *corev1.Pod) (keys []string) {
	if finished(pod) {
		return nil
	}
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			keys = append(keys, pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			keys = append(keys, pod.Namespace+"/"+pod.Name+"-"+v.Name)
		}
	}
	return keys
}

// mounts keeps each Node's status.volumesInUse. A stopped node's stays as it was, which is what holds a detach back.
type mounts struct {
	*kubelet
	placed  cache.Indexer
	claims  cache.Store
	volumes listers.PersistentVolumeLister
	// reported is what each Node's status has.
	reported map[string][]corev1.UniqueVolumeName
}

// followMounts reports until ctx ends. pods must have mountIndexers.
func (k *kubelet) followMounts(ctx context.Context, pods cache.SharedIndexInformer) {
	factory := informers.NewSharedInformerFactory(k.client, 0)
	claims, volumes := factory.Core().V1().PersistentVolumeClaims().Informer(), factory.Core().V1().PersistentVolumes()
	m := mounts{k, pods.GetIndexer(), claims.GetStore(), volumes.Lister(), map[string][]corev1.UniqueVolumeName{}}
	for name, node := range k.nodes {
		m.reported[name] = node.Status.VolumesInUse
		if len(node.Status.VolumesInUse) > 0 {
			k.remount.Add(name)
		}
	}
	for _, informer := range []cache.SharedIndexInformer{pods, claims, volumes.Informer()} {
		// This fails only on an informer that has been stopped.
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: m.wake, DeleteFunc: m.wake, UpdateFunc: func(old, obj any) { m.wake(old); m.wake(obj) }})
	}
	factory.Start(ctx.Done())
	defer factory.Shutdown()
	factory.WaitForCacheSync(ctx.Done())
	context.AfterFunc(ctx, k.remount.ShutDown)
	for name, closed := k.remount.Get(); !closed; name, closed = k.remount.Get() {
		if err := m.publish(ctx, name); err != nil && !apierrors.IsNotFound(err) {
			k.remount.AddRateLimited(name)
		} else {
			k.remount.Forget(name)
		}
		k.remount.Done(name)
	}
}

func (m mounts) wake(obj any) {
	switch obj := obj.(type) {
	case cache.DeletedFinalStateUnknown:
		m.wake(obj.Obj)
	case *corev1.Pod:
		if m.nodes[obj.Spec.NodeName] != nil && len(claimsOf(obj)) > 0 {
			m.remount.Add(obj.Spec.NodeName)
		}
	case *corev1.PersistentVolumeClaim:
		m.wakeUsers(obj.Namespace, obj.Name)
	case *corev1.PersistentVolume:
		if ref := obj.Spec.ClaimRef; ref != nil {
			m.wakeUsers(ref.Namespace, ref.Name)
		}
	}
}

func (m mounts) wakeUsers(namespace, claim string) {
	users, _ := m.placed.ByIndex(byClaim, namespace+"/"+claim)
	for _, pod := range users {
		m.wake(pod)
	}
}

// inUse names the volumes of the sandbox's driver that the node's pods have. Like a kubelet, it does not wait for their attachment.
func (m mounts) inUse(node string) (names []corev1.UniqueVolumeName) {
	pods, _ := m.placed.ByIndex(byNode, node)
	for _, pod := range pods {
		for _, key := range claimsOf(pod.(*corev1.Pod)) {
			cached, _, _ := m.claims.GetByKey(key)
			claim, ok := cached.(*corev1.PersistentVolumeClaim)
			if !ok || claim.Status.Phase != corev1.ClaimBound {
				continue
			}
			if pv, err := m.volumes.Get(claim.Spec.VolumeName); err == nil && pv.Spec.CSI != nil && pv.Spec.CSI.Driver == csi.DriverName {
				names = append(names, corev1.UniqueVolumeName("kubernetes.io/csi/"+csi.DriverName+"^"+pv.Spec.CSI.VolumeHandle))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (m mounts) publish(ctx context.Context, node string) error {
	names := m.inUse(node)
	if m.off[node].Load() || slices.Equal(names, m.reported[node]) {
		return nil
	}
	list, err := json.Marshal(names)
	if err != nil {
		return err
	}
	if _, err := m.client.CoreV1().Nodes().PatchStatus(ctx, node, fmt.Appendf(nil, `{"status":{"volumesInUse":%s}}`, list)); err != nil {
		return err
	}
	m.reported[node] = names
	return nil
}
