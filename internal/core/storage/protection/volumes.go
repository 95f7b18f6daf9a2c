package protection

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

const volumeFinalizer = "kubernetes.io/pv-protection"

// Volumes declares the controller that protects PersistentVolumes.
var Volumes = loop.Controller{
	Name: "persistentvolume-protection-controller", Aliases: []string{"pv-protection"}, Account: "pv-protection-controller", Queue: "pvprotection",
	Summary: "Holds back the deletion of a PersistentVolume while it is bound",
	Family:  loop.Core, Partition: loop.Singleton,
	Watches: []loop.Watch{loop.Self(kind.PersistentVolume)},
	Rights:  []rbac.Right{rbac.May(kind.PersistentVolume, rbac.Update)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &volumeController{
			volumes:   loop.Cached(env, kind.PersistentVolume),
			finalizer: finalizer[*corev1.PersistentVolume]{volumeFinalizer, client.Updating(env.Client, kind.PersistentVolume)},
		}, nil
	},
}

type volumeController struct {
	volumes   cache.View[*corev1.PersistentVolume]
	finalizer finalizer[*corev1.PersistentVolume]
}

func (c *volumeController) Sync(ctx context.Context, key loop.Key) error {
	pv, ok := c.volumes.Get("", key.Name)
	switch {
	case !ok:
	case c.finalizer.missing(pv):
		return c.finalizer.add(ctx, pv)
	case reconcile.AwaitsFinalizer(pv, volumeFinalizer) && pv.Status.Phase != corev1.VolumeBound:
		return c.finalizer.remove(ctx, pv)
	}
	return nil
}
