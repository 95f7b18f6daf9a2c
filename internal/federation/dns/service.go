package dns

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/dns/batch"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const reasonIncomplete = "DNSIncomplete"

func (c *controller) syncService(ctx context.Context, key loop.Key) error {
	if !c.zoneCache.isRead() {
		return nil // The first reading wakes it.
	}
	t := c.target.Load()
	service, exists := c.services.Get(key.Namespace, key.Name)
	services := client.For(c.env.Client, kind.Service)

	var desired map[string]desiredName
	var problems []string
	wanted := exists && published(service)
	if wanted {
		balancers, err := balancersOf(service)
		if err != nil {
			c.report(ctx, key, service, []string{err.Error()})
			return nil // Only a change of the Service mends it.
		}
		if _, err := reconcile.EnsureFinalizer(ctx, services, service, Finalizer); err != nil {
			return err
		}
		desired, problems = c.plan(ctx, t, key, balancers)
	} else {
		c.lookups.Delete(key)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	settled, obstacles := c.submit(ctx, t, key, desired)
	c.report(ctx, key, service, append(problems, obstacles...))
	if wanted || !exists || !settled {
		return nil
	}
	_, err := services.Merge(ctx, service, func(s *corev1.Service) { reconcile.RemoveFinalizer(s, Finalizer) })
	return client.IgnoreGone(err)
}

// plan gathers the members' addresses and plans the Service's names.
func (c *controller) plan(ctx context.Context, t *target, key loop.Key, balancers []balancer) (map[string]desiredName, []string) {
	// Half the period, so that the timer always finds the last answers old enough.
	lookups := resolve(ctx, c.resolver, balancers, c.lookups.Get(key), time.Now().Add(-c.period/2))
	c.lookups.SetOrDelete(key, lookups, len(lookups) > 0)
	if len(lookups) > 0 {
		c.env.WakeAfter(key, c.period)
	}
	var members []memberAddresses
	var unusable []string
	for _, b := range balancers {
		if cluster, joined := c.clusters.Get("", b.Cluster); joined {
			s, problems := addressesIn(b, cluster.Status, lookups)
			members = append(members, s)
			unusable = append(unusable, problems...)
		}
	}
	desired, problems := t.plan(key, members)
	return desired, append(unusable, problems...)
}

// submit queues a change for each name that differs from what is desired, and returns what stands in the way of any.
// Unless the Service is settled, it is woken when the provider has answered or the zone has been read.
func (c *controller) submit(ctx context.Context, t *target, key loop.Key, desired map[string]desiredName) (settled bool, problems []string) {
	compare := func() (changes []batch.Change) {
		held, unknown := c.zoneCache.of(key)
		changes, problems = t.changes(key, desired, held, unknown)
		return changes
	}
	if c.env.Client.Dry() {
		// A dry pass ends with its syncs, and would not wait for the queue.
		for _, change := range compare() {
			verb, _ := describe(change.Steps)
			c.env.Client.Record(ctx, client.Write{Controller: c.env.Client.Controller, Verb: verb, Name: "DNS name " + change.Name})
		}
		return true, problems
	}
	outstanding := t.queue.Replace(key, compare)
	for _, change := range outstanding {
		routine := change.Failures == 1 && errors.Is(change.Err, zone.ErrConflict)
		if change.Err != nil && !routine {
			problems = append(problems, fmt.Sprintf("%s cannot be changed: %v", change.Name, change.Err))
		}
	}
	return len(outstanding) == 0, problems
}

// report names the problems in the controller's health, and each new one in an Event. service may be nil.
func (c *controller) report(ctx context.Context, key loop.Key, service *corev1.Service, problems []string) {
	var all error
	if len(problems) > 0 {
		all = errors.New(strings.Join(problems, "; "))
	}
	c.env.Degrade("Service "+key.String(), all)
	if service == nil {
		return
	}
	for _, problem := range problems {
		c.env.EventOnce(ctx, service, corev1.EventTypeWarning, reasonIncomplete, problem)
	}
}
