// Package discovery tracks which resources a cluster serves.
package discovery

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	k8sdiscovery "k8s.io/client-go/discovery"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

const (
	// period is how often discovery is read when nothing hints at a change. It cannot be watched.
	period = 30 * time.Second
	// The server's answer trails a change to a CRD, so after one it is read at pauses that double from settle.
	settle  = 100 * time.Millisecond
	timeout = 15 * time.Second
)

// Hints are the resources whose changes announce a change in discovery.
var Hints = []kind.Any{kind.CustomResourceDefinition.Metadata(), kind.APIService}

// Tracker keeps a cluster's latest Snapshot.
type Tracker struct {
	client  *k8sdiscovery.DiscoveryClient
	latest  atomic.Pointer[Snapshot]
	changed signal.Change

	// reading admits one reader at a time, and guards readAt.
	reading chan struct{}
	readAt  time.Time
}

// New returns a tracker that knows nothing until its first Refresh.
func New(conn *wire.Conn) (*Tracker, error) {
	client, err := k8sdiscovery.NewDiscoveryClientForConfigAndClient(conn.Config(), conn.HTTP())
	if err != nil {
		return nil, err
	}
	t := &Tracker{client: client, reading: make(chan struct{}, 1)}
	t.latest.Store(&Snapshot{})
	return t, nil
}

// Latest returns the last snapshot read. The pointer changes only when the content does.
func (t *Tracker) Latest() *Snapshot { return t.latest.Load() }

// Changed returns a channel that closes when Latest next changes.
func (t *Tracker) Changed() <-chan struct{} { return t.changed.Next() }

// Refresh returns a snapshot that was read after the call began. Concurrent callers share a read.
func (t *Tracker) Refresh(ctx context.Context) (*Snapshot, error) {
	asked := time.Now()
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t.readAt.After(asked) {
		return t.Latest(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	started := time.Now()
	groups, lists, err := t.client.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := k8sdiscovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("discover APIs: %w", err)
	}
	t.readAt = started
	if s := newSnapshot(groups, lists, failed, t.Latest()); !reflect.DeepEqual(s, t.Latest()) {
		t.latest.Store(s)
		t.changed.Notify()
	}
	return t.Latest(), nil
}

// Follow refreshes until ctx ends: now and then, and at once after a change in any of the hint stores.
func (t *Tracker) Follow(ctx context.Context, hints ...*cache.Store) {
	hinted := make(chan struct{}, 1)
	for _, store := range hints {
		store.Subscribe(ctx, func(_, _ kind.Object, replay bool) {
			if !replay {
				select {
				case hinted <- struct{}{}:
				default:
				}
			}
		})
	}
	for pause := period; ; {
		select {
		case <-ctx.Done():
			return
		case <-hinted:
			pause = settle
			signal.Sleep(ctx, settle/2, nil)
		case <-time.After(pause):
			pause = backoff.Doubling{First: settle, Last: period}.Next(pause)
		}
		if _, err := t.Refresh(ctx); err != nil {
			pause = min(pause, time.Second)
		}
	}
}
