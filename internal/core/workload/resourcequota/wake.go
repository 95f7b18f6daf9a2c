package resourcequota

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// gather lets changes that come close together share one recount.
const gather = 100 * time.Millisecond

func (c *controller) quotaChanged(change loop.Change[*corev1.ResourceQuota]) {
	key := loop.KeyOf(change.Object())
	if !c.env.Owns(key) {
		return
	}
	if change.Added() || change.Deleted() || !equality.Semantic.DeepEqual(change.Old.Spec, change.New.Spec) {
		c.recounts.released(key, time.Now())
		change.Wake(key)
	} else if !equality.Semantic.DeepEqual(change.Old.Status, change.New.Status) {
		c.recounts.charged(key, time.Now())
		change.WakeAfter(key, settle)
	}
}

// objectChanged wakes the quotas that limit something which the object uses. alike reports whether two
// states of it use the same, in the same scopes.
func objectChanged[T kind.Object](c *controller, change loop.Change[T], uses func(corev1.ResourceName) bool, alike func(old, current T) bool) {
	namespace := change.Object().GetNamespace()
	if change.Replay || !c.env.Owns(loop.Key{Namespace: namespace}) {
		return
	}
	quotas := slices.DeleteFunc(c.quotas.In(namespace), func(q *corev1.ResourceQuota) bool { return !limits(q, uses) })
	updated := !change.Added() && !change.Deleted()
	if len(quotas) == 0 || (updated && alike(change.Old, change.New)) {
		return
	}
	for _, q := range quotas {
		// A new object has been charged already, unless a recount has undone that.
		if !change.Added() {
			c.recounts.released(loop.KeyOf(q), time.Now())
		}
		change.WakeAfter(loop.KeyOf(q), gather)
	}
}

func limits(q *corev1.ResourceQuota, match func(corev1.ResourceName) bool) bool {
	return slices.ContainsFunc(quota.ResourceNames(q.Spec.Hard), match)
}

func (c *controller) podChanged(change loop.Change[*corev1.Pod]) {
	objectChanged(c, change, usedByPods, func(old, pod *corev1.Pod) bool {
		now := time.Now()
		return freedAt(old).Equal(freedAt(pod)) && ptr.Equal(old.Spec.ActiveDeadlineSeconds, pod.Spec.ActiveDeadlineSeconds) &&
			quota.Equals(podUsage(old, now), podUsage(pod, now))
	})
}

func (c *controller) serviceChanged(change loop.Change[*corev1.Service]) {
	objectChanged(c, change, usedByServices, func(old, service *corev1.Service) bool { return quota.Equals(serviceUsage(old), serviceUsage(service)) })
}

func (c *controller) volumeClaimChanged(change loop.Change[*corev1.PersistentVolumeClaim]) {
	objectChanged(c, change, usedByVolumeClaims, func(old, claim *corev1.PersistentVolumeClaim) bool {
		return quota.Equals(volumeClaimUsage(old), volumeClaimUsage(claim)) && slices.Equal(attributeClasses(old), attributeClasses(claim))
	})
}

func (c *controller) deviceClaimChanged(change loop.Change[*resourcev1.ResourceClaim]) {
	// A claim's spec cannot change.
	objectChanged(c, change, usedByDeviceClaims, func(_, _ *resourcev1.ResourceClaim) bool { return true })
}

func (c *controller) deviceClassChanged(change loop.Change[*resourcev1.DeviceClass]) {
	if !change.Replay {
		c.wakeAll(usedByDeviceClaims)
	}
}

// watchCounted returns the watch of a kind that the quota counts. The quota is woken when that has filled or failed.
func (c *controller) watchCounted(quota loop.Key, resource kind.Resource) *loop.Dynamic[kind.Object] {
	return c.counted.Use(quota, resource, func() *loop.Dynamic[kind.Object] {
		changed := func(change loop.Change[kind.Object]) { c.countedChanged(resource, change) }
		return loop.Start(c.env.Cluster, kind.Metadata(resource), changed, func() { c.counted.EachUser(resource, c.env.Wake) })
	})
}

func (c *controller) countedChanged(resource kind.Resource, change loop.Change[kind.Object]) {
	objectChanged(c, change, func(name corev1.ResourceName) bool {
		counted, ok := countedResource(name)
		return ok && counted == resource.GroupResource()
	}, func(_, _ kind.Object) bool { return true })
}

func (c *controller) wakeAll(match func(corev1.ResourceName) bool) {
	for _, q := range c.quotas.All() {
		if limits(q, match) {
			c.env.Wake(loop.KeyOf(q))
		}
	}
}
