package claim

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

var errRestored = errors.New("it has gone back to an earlier version, as when etcd is restored")

// follows reports whether the live Lease shows that the server still has the renewal that it once answered with written.
// Voiding keeps a Lease's times, so that only a new holder wipes out the evidence.
func follows(live, written *coordinationv1.Lease) bool {
	sameTerm := live.UID == written.UID && live.Spec.AcquireTime.Equal(written.Spec.AcquireTime)
	wentBack := kind.Version(live.ResourceVersion) < kind.Version(written.ResourceVersion) || live.Spec.RenewTime.Before(written.Spec.RenewTime)
	return sameTerm && !wentBack
}

// checkHistory reads the last term's Lease, and returns nil if that is gone. Unless it shows that term's last
// renewal, etcd may have been restored, and the caches may hold objects and versions that no longer exist.
// They are then rebuilt.
func (t *term) checkHistory(ctx context.Context, last *term) (*coordinationv1.Lease, error) {
	live, err := t.get(ctx, t.Namespace, last.lease.Name)
	switch {
	case apierrors.IsNotFound(err):
		live = nil
	case err != nil:
		return nil, err
	case follows(live, last.lease):
		return live, nil
	}
	if !t.rebuilt {
		t.rebuilt = true
		t.Log.Info("listing everything again, since the API server does not show this process's last renewal")
		t.Cache.Rebuild()
	}
	// Controllers catch up when they start. The Leases are needed before that.
	for _, g := range t.guards {
		if g.leases == t.leases {
			continue
		}
		if err := g.leases.store.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	return live, t.leases.store.CatchUp(ctx)
}
