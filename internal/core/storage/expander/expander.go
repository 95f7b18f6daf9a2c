// Package expander hands claims that ask for more space to the resizer of their CSI driver.
package expander

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/storage/internal/intree"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// resizerAnnotation tells a driver's resizer that the claim of an in-tree volume is its to grow.
const resizerAnnotation = "volume.kubernetes.io/storage-resizer"

// Controller declares the controller.
var Controller = loop.Controller{
	Name: "persistentvolume-expander-controller", Aliases: []string{"persistentvolume-expander"}, Account: "expand-controller", Queue: "volume_expand",
	Summary: "Hands claims that ask for more space to their driver's resizer",
	Family:  loop.Core, Partition: loop.ByNamespace, Events: true, EventSource: "volume_expand",
	Watches: []loop.Watch{loop.On(kind.PersistentVolumeClaim, (*controller).claimChanged), loop.On(kind.PersistentVolume, (*controller).volumeChanged)},
	Rights:  []rbac.Right{rbac.May(kind.PersistentVolumeClaim, rbac.Patch).Sub("status")},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{env: env, claims: loop.Cached(env, kind.PersistentVolumeClaim), volumes: loop.Cached(env, kind.PersistentVolume)}, nil
	},
}

type controller struct {
	env     *loop.Env
	claims  cache.View[*corev1.PersistentVolumeClaim]
	volumes cache.View[*corev1.PersistentVolume]
}

func growing(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
}

func (c *controller) claimChanged(change loop.Change[*corev1.PersistentVolumeClaim]) {
	old, claim := change.Old, change.New
	if growing(claim) && (!growing(old) || !old.Spec.Resources.Requests.Storage().Equal(*claim.Spec.Resources.Requests.Storage())) {
		change.Wake(loop.KeyOf(claim))
	}
}

func (c *controller) volumeChanged(change loop.Change[*corev1.PersistentVolume]) {
	ref := change.Object().Spec.ClaimRef
	if ref == nil {
		return
	}
	if change.Added() || change.Old.Spec.ClaimRef == nil || change.Old.Spec.ClaimRef.UID != ref.UID {
		change.Wake(loop.Key{Namespace: ref.Namespace, Name: ref.Name})
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	claim, _ := c.claims.Get(key.Namespace, key.Name)
	if !growing(claim) {
		return nil
	}
	pv, ok := c.volumes.Get("", claim.Spec.VolumeName)
	if !ok || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return nil
	}
	driver := intree.DriverOf(pv)
	switch {
	case pv.Spec.FlexVolume != nil:
		c.env.Event(claim, corev1.EventTypeWarning, "VolumeResizeFailed", "flyball runs no FlexVolume driver, so it cannot expand this volume")
	case driver == "":
		c.env.Event(claim, corev1.EventTypeNormal, "ExternalExpanding", "the volume's own resizer has to grow it; if nothing happens, check that it is running")
	default:
		_, err := client.For(c.env.Client, kind.PersistentVolumeClaim).Sub("status").Merge(ctx, claim, func(claim *corev1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, resizerAnnotation, driver)
		})
		if err != nil {
			return fmt.Errorf("hand the claim to the resizer of %s: %w", driver, err)
		}
		c.env.Eventf(claim, corev1.EventTypeNormal, "ExternalExpanding", "the resizer of %s has to grow the volume; if nothing happens, check that it is running", driver)
	}
	return nil
}
