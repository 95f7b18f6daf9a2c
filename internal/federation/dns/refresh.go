package dns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/batch"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// readTimeout allows for a large zone behind a throttle.
const readTimeout = 10 * time.Minute

// target is the zone in which the names are kept, and the owner that they are marked with.
type target struct {
	layout
	zone  zone.Zone
	owner owner
	queue *batch.Queue
	// uncreated means that the creation of the zone was only recorded, so there is nothing to list.
	uncreated bool
}

// refresh reads the zone and wakes every Service that has, or should have, a name in it.
func (c *controller) refresh(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	t := c.target.Load()
	if t == nil {
		if t, err = c.findTarget(ctx); err != nil {
			return err
		}
		t.queue = c.startWriting(t.zone)
		c.target.Store(t)
	}
	err = c.zoneCache.reload(func() ([]zone.Set, error) {
		if t.uncreated {
			return nil, nil
		}
		return c.provider.List(ctx, t.zone, t.suffix)
	})
	if err != nil {
		return fmt.Errorf("read the zone %s: %w", t.zone.Name, err)
	}
	c.wakeServices()
	// These include Services that were deleted without the finalizer, and left their records behind.
	for _, key := range slices.Concat(c.zoneCache.keys(), t.queue.Services()) {
		c.env.Wake(key)
	}
	return nil
}

func (c *controller) findTarget(ctx context.Context) (_ *target, err error) {
	if c.provider == nil {
		if c.provider, err = c.connect(c.env.Context()); err != nil {
			return nil, err
		}
		context.AfterFunc(c.env.Context(), c.provider.Close)
	}
	s, limits := c.settings, c.provider.Limits()
	t := &target{owner: owner(s.Owner), layout: layout{federation: strings.ToLower(s.Federation), maxValues: limits.Values, wildcards: limits.Wildcards}}
	if t.owner == "" {
		system, err := client.For(c.env.Client, kind.Namespace.Metadata()).Get(ctx, "", metav1.NamespaceSystem)
		if err != nil {
			return nil, fmt.Errorf("read the hub's ID: %w", err)
		}
		t.owner = owner(system.GetUID())
	}
	zones, err := c.provider.Zones(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the zones: %w", err)
	}
	t.zone, err = zone.Choose(zones, s.ZoneID, s.ZoneName)
	if name := zone.Canonical(s.ZoneName); errors.Is(err, zone.ErrNoZone) && s.ZoneID == "" {
		t.zone = zone.Zone{Name: name}
		t.uncreated = true
		err = c.env.Client.Effect(ctx, "create", "DNS zone "+name, func(ctx context.Context) (err error) {
			if t.zone, err = c.provider.Create(ctx, name); err != nil {
				return fmt.Errorf("create the zone %s: %w", name, err)
			}
			t.uncreated = false
			loop.Log(ctx).Info("created DNS zone", "zone", name, "id", t.zone.ID)
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	t.suffix, err = s.suffixIn(t.zone.Name)
	return t, err
}
