// Package binder binds claims to volumes, asks for new volumes, and releases those whose claims have gone.
//
// A volume's claimRef decides whose it is, and every write carries a resourceVersion, so of two claims that
// reach for one volume only one gets it. Only a claim's own key binds it, so no claim gets two.
package binder

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// recheck is how long to wait after a live read has found an object that the cache lacks. No watch event can be
// relied on then: if the object is deleted before the next list, the cache never hears of it.
const recheck = 10 * time.Second

// Options tune the controller.
type Options struct {
	// StaticOnly asks no provisioner for a volume.
	StaticOnly bool
}

// Controller declares the controller.
func Controller(opts Options) loop.Controller {
	return loop.Controller{
		Name: "persistentvolume-binder-controller", Aliases: []string{"persistentvolume-binder"}, Account: "persistent-volume-binder", Queue: "claims",
		Summary: "Binds claims to volumes, asks for new volumes and releases old ones",
		Family:  loop.Core, Partition: loop.Singleton, Events: true, EventSource: "persistentvolume-controller",
		Skip: loop.Skip{Kind: kind.PersistentVolumeClaim, Unless: begun},
		Watches: []loop.Watch{
			loop.On(kind.PersistentVolumeClaim, (*controller).claimChanged), loop.On(kind.PersistentVolume, (*controller).volumeChanged),
			loop.On(kind.StorageClass, (*controller).classChanged), loop.On(kind.Pod, (*controller).podChanged),
		},
		Rights: []rbac.Right{
			rbac.May(kind.PersistentVolume, rbac.Get, rbac.Update), rbac.May(kind.PersistentVolume, rbac.Update).Sub("status"),
			rbac.May(kind.PersistentVolumeClaim, rbac.Get, rbac.Update), rbac.May(kind.PersistentVolumeClaim, rbac.Update).Sub("status"),
		},
		New: func(env *loop.Env) (loop.Syncer, error) {
			return &controller{
				Options: opts, env: env,
				claims: loop.Cached(env, kind.PersistentVolumeClaim), volumes: loop.Cached(env, kind.PersistentVolume),
				classes: loop.Cached(env, kind.StorageClass), pods: loop.Cached(env, kind.Pod),
				claimAPI: client.Updating(env.Client, kind.PersistentVolumeClaim), volumeAPI: client.Updating(env.Client, kind.PersistentVolume),
			}, nil
		},
	}
}

type controller struct {
	Options
	env       *loop.Env
	claims    cache.View[*corev1.PersistentVolumeClaim]
	volumes   cache.View[*corev1.PersistentVolume]
	classes   cache.View[*storagev1.StorageClass]
	pods      cache.View[*corev1.Pod]
	claimAPI  client.Updater[*corev1.PersistentVolumeClaim]
	volumeAPI client.Updater[*corev1.PersistentVolume]

	// picked holds, by name, the resourceVersion of each free volume that a claim is binding. Other claims pass such a
	// volume over. That only saves conflicts: the write to the volume decides.
	picked reconcile.Memory[string, string]
}

// Sync tells the two kinds of key apart by the namespace, which volumes lack.
func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	if key.Namespace == "" {
		if pv, ok := c.volumes.Get("", key.Name); ok {
			return c.syncVolume(ctx, pv)
		}
	} else if claim, ok := c.claims.Get(key.Namespace, key.Name); ok {
		return c.syncClaim(ctx, claim)
	}
	return nil
}

// begun reports whether a claim has a volume in this cluster, or has asked for one.
func begun(claim metav1.Object) bool {
	annotations := claim.GetAnnotations()
	return annotations[volume.AnnBindCompleted] != "" || annotations[volume.AnnStorageProvisioner] != ""
}

// completed reports whether the claim has been bound once. It then never gets another volume.
func completed(claim *corev1.PersistentVolumeClaim) bool {
	_, ok := claim.Annotations[volume.AnnBindCompleted]
	return ok
}

func (c *controller) setPhase(ctx context.Context, pv *corev1.PersistentVolume, phase corev1.PersistentVolumePhase, message string) error {
	if pv.Status.Phase == phase {
		return nil
	}
	pv = pv.DeepCopy()
	pv.Status.Phase = phase
	pv.Status.Message = message
	if _, err := c.volumeAPI.UpdateStatus(ctx, pv); err != nil {
		return fmt.Errorf("mark volume %s %s: %w", pv.Name, phase, err)
	}
	loop.Log(ctx).Info("changed the phase of a volume", "volume", pv.Name, "phase", phase)
	return nil
}

func (c *controller) updateClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, what string) error {
	if _, err := c.claimAPI.Update(ctx, claim); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
