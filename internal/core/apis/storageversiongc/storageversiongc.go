// Package storageversiongc removes from StorageVersions the entries of API servers that have gone.
package storageversiongc

import (
	"context"
	"fmt"

	internalv1alpha1 "k8s.io/api/apiserverinternal/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storageversion"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Each API server keeps a Lease with this label, named by its ID.
const (
	identityLabel = "apiserver.kubernetes.io/identity"
	identityValue = "kube-apiserver"
)

var (
	versions   = kind.Define[internalv1alpha1.StorageVersion]("storageversions", kind.ClusterScoped, kind.Protobuf)
	identities = kind.Lease.Only(kind.Scope{Namespace: metav1.NamespaceSystem, Labels: identityLabel + "=" + identityValue}).Metadata()
)

// Controller serves StorageVersions.
var Controller = loop.Controller{
	Name: "storageversion-garbage-collector-controller", Aliases: []string{"storage-version-gc"},
	Account: "storage-version-garbage-collector", Queue: "storage_version_garbage_collector_storageversions",
	Summary: "Removes from StorageVersions the entries of API servers that have gone",
	Family:  loop.Core, Partition: loop.Singleton,
	Watches: []loop.Watch{loop.Self(versions), loop.On(identities, (*controller).identityChanged)},
	Rights:  []rbac.Right{rbac.May(versions, rbac.Delete), rbac.May(versions, rbac.Update).Sub("status"), rbac.May(identities, rbac.Get)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{
			versions: loop.Cached(env, versions), identities: loop.Cached(env, identities),
			versionAPI: client.Updating(env.Client, versions), identityAPI: client.For(env.Client, identities),
		}, nil
	},
}

type controller struct {
	versions    cache.View[*internalv1alpha1.StorageVersion]
	identities  cache.View[kind.Object]
	versionAPI  client.Updater[*internalv1alpha1.StorageVersion]
	identityAPI client.Objects[kind.Object]
}

func (c *controller) identityChanged(change loop.Change[kind.Object]) {
	if !change.Deleted() {
		return
	}
	for _, version := range c.versions.All() {
		change.Wake(loop.KeyOf(version))
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	version, ok := c.versions.Get("", key.Name)
	if !ok {
		return nil
	}
	var kept []internalv1alpha1.ServerStorageVersion
	for _, entry := range version.Status.StorageVersions {
		exists, err := c.serverExists(ctx, entry.APIServerID)
		if err != nil {
			return fmt.Errorf("read the Lease of API server %s: %w", entry.APIServerID, err)
		}
		if exists {
			kept = append(kept, entry)
		}
	}
	if len(kept) == len(version.Status.StorageVersions) {
		return nil
	}
	if err := c.keepOnly(ctx, version, kept); client.IgnoreGone(err) != nil {
		return fmt.Errorf("remove the entries of API servers that have gone: %w", err)
	}
	loop.Log(ctx).Info("removed the entries of API servers that have gone", "left", len(kept))
	return nil
}

// serverExists confirms a missing Lease with a live read, since a new Lease may not have reached the cache.
func (c *controller) serverExists(ctx context.Context, id string) (bool, error) {
	if _, ok := c.identities.Get(metav1.NamespaceSystem, id); ok {
		return true, nil
	}
	lease, err := c.identityAPI.Get(ctx, metav1.NamespaceSystem, id)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return lease.GetLabels()[identityLabel] == identityValue, nil
}

func (c *controller) keepOnly(ctx context.Context, version *internalv1alpha1.StorageVersion, kept []internalv1alpha1.ServerStorageVersion) error {
	if len(kept) == 0 {
		return c.versionAPI.Delete(ctx, version, client.IfUnchanged)
	}
	version = version.DeepCopy()
	version.Status.StorageVersions = kept
	storageversion.SetCommonEncodingVersion(version)
	_, err := c.versionAPI.UpdateStatus(ctx, version)
	return err
}
