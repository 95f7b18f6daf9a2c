package protection

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

const (
	classFinalizer = "kubernetes.io/vac-protection"
	// recheck is how long to wait after a live read has found an object in use that the cache shows unused. No watch
	// event can be relied on then: if the user is deleted before the next list, the cache never hears of it.
	recheck = 10 * time.Second
)

var attributesClass = kind.Define[storagev1.VolumeAttributesClass]("volumeattributesclasses", kind.ClusterScoped, kind.Protobuf)

// Classes declares the controller that protects VolumeAttributesClasses.
var Classes = loop.Controller{
	Name: "volumeattributesclass-protection-controller", Account: "volumeattributesclass-protection-controller", Queue: "vacprotection",
	Summary: "Holds back the deletion of a VolumeAttributesClass while a volume or claim names it",
	Family:  loop.Core, Partition: loop.Singleton,
	Watches: []loop.Watch{
		loop.Self(attributesClass),
		loop.On(kind.PersistentVolume, func(_ *classController, c loop.Change[*corev1.PersistentVolume]) { wakeDropped(c, classesOfVolume) }),
		loop.On(kind.PersistentVolumeClaim, func(_ *classController, c loop.Change[*corev1.PersistentVolumeClaim]) { wakeDropped(c, classesOfClaim) }),
	},
	Rights: []rbac.Right{rbac.May(attributesClass, rbac.Update), rbac.May(kind.PersistentVolume, rbac.List), rbac.May(kind.PersistentVolumeClaim, rbac.List)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &classController{
			env: env, classes: loop.Cached(env, attributesClass),
			volumes: loop.Cached(env, kind.PersistentVolume), claims: loop.Cached(env, kind.PersistentVolumeClaim),
			finalizer: finalizer[*storagev1.VolumeAttributesClass]{classFinalizer, client.Updating(env.Client, attributesClass)},
		}, nil
	},
}

type classController struct {
	env       *loop.Env
	classes   cache.View[*storagev1.VolumeAttributesClass]
	volumes   cache.View[*corev1.PersistentVolume]
	claims    cache.View[*corev1.PersistentVolumeClaim]
	finalizer finalizer[*storagev1.VolumeAttributesClass]
}

var (
	volumesByClass = &cache.Index[*corev1.PersistentVolume]{Values: classesOfVolume}
	claimsByClass  = &cache.Index[*corev1.PersistentVolumeClaim]{Values: classesOfClaim}
)

func classesOfVolume(pv *corev1.PersistentVolume) []string {
	return distinct(ptr.Deref(pv.Spec.VolumeAttributesClassName, ""))
}

func classesOfClaim(claim *corev1.PersistentVolumeClaim) []string {
	return distinct(
		ptr.Deref(claim.Spec.VolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName,
	)
}

func distinct(names ...string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// wakeDropped wakes the classes that an object has stopped naming.
func wakeDropped[T kind.Object](change loop.Change[T], classesOf func(T) []string) {
	if change.Added() {
		return
	}
	for _, class := range classesOf(change.Old) {
		if change.Deleted() || !slices.Contains(classesOf(change.New), class) {
			change.Wake(loop.Key{Name: class})
		}
	}
}

func (c *classController) Sync(ctx context.Context, key loop.Key) error {
	class, ok := c.classes.Get("", key.Name)
	if !ok {
		return nil
	}
	if c.finalizer.missing(class) {
		return c.finalizer.add(ctx, class)
	}
	namedInCache := len(c.volumes.By(volumesByClass, class.Name)) > 0 || len(c.claims.By(claimsByClass, class.Name)) > 0
	if !reconcile.AwaitsFinalizer(class, classFinalizer) || namedInCache {
		return nil
	}
	used, err := namedLive(ctx, client.For(c.env.Client, kind.PersistentVolumeClaim), classesOfClaim, class.Name)
	if err == nil && !used {
		used, err = namedLive(ctx, client.For(c.env.Client, kind.PersistentVolume), classesOfVolume, class.Name)
	}
	switch {
	case err != nil:
		return fmt.Errorf("check that the class is unused: %w", err)
	case used:
		c.env.WakeAfter(key, recheck)
		return nil
	}
	return c.finalizer.remove(ctx, class)
}

func namedLive[T kind.Object](ctx context.Context, api client.Objects[T], classesOf func(T) []string, class string) (bool, error) {
	all, err := api.List(ctx)
	return slices.ContainsFunc(all, func(obj T) bool { return slices.Contains(classesOf(obj), class) }), err
}
