package slicing

import (
	"context"
	"fmt"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/flyball-io/flyball/internal/core/network/internal/backends"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// Rights are what a Store needs.
var Rights = rbac.May(kind.EndpointSlice, rbac.Create, rbac.Update, rbac.Delete)

var byService = &cache.Index[*discoveryv1.EndpointSlice]{Values: func(s *discoveryv1.EndpointSlice) []string {
	return []string{s.Namespace + "/" + s.Labels[discoveryv1.LabelServiceName]}
}}

// Store reads and writes the slices that one controller manages.
type Store struct {
	manager string
	pending *backends.Pending
	cached  cache.View[*discoveryv1.EndpointSlice]
	api     client.Updater[*discoveryv1.EndpointSlice]
}

// NewStore returns the Store for a value of the managed-by label.
func NewStore(env *loop.Env, manager string, pending *backends.Pending) Store {
	return Store{manager, pending, loop.Cached(env, kind.EndpointSlice), client.Updating(env.Client, kind.EndpointSlice)}
}

func (s Store) manages(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == s.manager
}

// Of returns the slices of a Service.
func (s Store) Of(key loop.Key) []*discoveryv1.EndpointSlice {
	return kit.Filter(s.cached.By(byService, key.Namespace+"/"+key.Name), s.manages)
}

// SliceChanged is the handler for slices.
func (s Store) SliceChanged(change loop.Change[*discoveryv1.EndpointSlice]) {
	for _, slice := range change.Both() {
		key := loop.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		if key.Name == "" || !s.manages(slice) {
			continue
		}
		if change.Deleted() {
			s.pending.Add(key, backends.Change{})
		} else {
			s.pending.Saw(key, change.New.ResourceVersion)
		}
		change.Wake(key)
	}
}

// Apply carries out a plan, and returns the resourceVersions that it wrote. Slices are deleted last, and
// only if all else worked, so that a Service is never left short of endpoints.
func (s Store) Apply(ctx context.Context, want Want, plan Plan, changedAt time.Time) (wrote []string, err error) {
	changed := kit.Filter(plan.Slices, func(d *Draft) bool { return d.Changed })
	versions := make([]string, len(changed))
	written, err := kit.SlowStart(len(changed), func(i int) error {
		slice := want.Object(changed[i])
		write := s.api.Update
		if changed[i].Stored == nil {
			write = s.api.Create
		}
		backends.Stamp(&slice.ObjectMeta, changedAt)
		slice, err := write(ctx, slice)
		if err == nil {
			versions[i] = slice.ResourceVersion
		}
		return err
	})
	deleted := 0
	if err == nil {
		deleted, err = kit.Each(len(plan.Delete), func(i int) error { return client.IgnoreGone(s.api.Delete(ctx, plan.Delete[i])) })
	}
	if written+deleted > 0 {
		loop.Log(ctx).Info("updated endpoint slices", "written", written, "deleted", deleted)
	}
	wrote = kit.Filter(versions, func(version string) bool { return version != "" })
	if err == nil || reconcile.NamespaceTerminating(err) {
		return wrote, nil
	}
	return wrote, fmt.Errorf("write endpoint slices: %w", err)
}
