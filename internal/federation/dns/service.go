package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const (
	reasonIncomplete = "DNSIncomplete"
	// writeTimeout outlasts a throttle that is counted by the minute.
	writeTimeout = 2 * time.Minute
	// firstRetry is the pause before the zone is read after a failed change. It doubles, up to the refresh period.
	firstRetry = time.Second
)

// serviceState is what one sync of a Service leaves for the next.
type serviceState struct {
	lookups  map[string]lookup
	failures map[string]failure
}

// failure is why the last changes of a name failed.
type failure struct {
	count int
	err   error
}

func (c *controller) syncService(ctx context.Context, key loop.Key) error {
	held, unknown, read := c.zoneCache.of(key)
	if !read {
		return nil // The first reading wakes it.
	}
	t := c.target.Load()
	state := cmp.Or(c.states.Get(key), &serviceState{})
	defer func() {
		c.states.SetOrDelete(key, state, len(state.lookups)+len(state.failures) > 0)
	}()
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
		desired, problems = c.plan(ctx, t, key, balancers, state)
	} else {
		state.lookups = nil
	}

	problems = append(problems, c.converge(ctx, t, desired, held, unknown, state)...)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.report(ctx, key, service, problems)
	if wanted || !exists || len(state.failures) > 0 {
		return nil
	}
	_, err := services.Merge(ctx, service, func(s *corev1.Service) { reconcile.RemoveFinalizer(s, Finalizer) })
	return client.IgnoreGone(err)
}

// plan gathers the members' addresses and plans its names.
func (c *controller) plan(ctx context.Context, t *target, key loop.Key, balancers []balancer, state *serviceState) (map[string]desiredName, []string) {
	// Half the period, so that the timer always finds the last answers old enough.
	state.lookups = resolve(ctx, c.resolver, balancers, state.lookups, time.Now().Add(-c.period/2))
	if len(state.lookups) > 0 {
		c.env.WakeAfter(key, c.period)
	}
	var members []memberAddresses
	var unusable []string
	for _, b := range balancers {
		if cluster, joined := c.clusters.Get("", b.Cluster); joined {
			s, problems := addressesIn(b, cluster.Status, state.lookups)
			members = append(members, s)
			unusable = append(unusable, problems...)
		}
	}
	desired, problems := t.plan(key, members)
	return desired, append(unusable, problems...)
}

// converge changes each name that differs from what is desired, and returns what stands in the way of any.
// Afterwards m.failures has the names that may still differ.
func (c *controller) converge(ctx context.Context, t *target, desired map[string]desiredName, held setsByName, unknown []string, state *serviceState) (problems []string) {
	names := slices.Concat(slices.Collect(maps.Keys(desired)), slices.Collect(maps.Keys(held)), unknown)
	// Shorter names go first, so the name that a CNAME points to is written before the CNAME.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	earlier := state.failures
	state.failures = map[string]failure{}
	for _, name := range slices.Compact(names) {
		f := earlier[name]
		if !slices.Contains(unknown, name) {
			if desired[name].hold {
				continue
			}
			steps, problem := t.owner.steps(name, held[name], desired[name].sets)
			if problem != "" {
				problems = append(problems, problem)
			}
			f.err = c.change(ctx, t, name, steps)
			if f.err == nil {
				continue
			}
			c.zoneCache.markUnknown(name)
			f.count++
			c.env.WakeAfter(zoneKey, backoff.Doubling{First: firstRetry, Last: c.period}.After(f.count))
		}
		state.failures[name] = f
		if routine := f.count == 1 && errors.Is(f.err, zone.ErrConflict); !routine {
			problems = append(problems, fmt.Sprintf("%s cannot be changed: %v", name, f.err))
		}
	}
	return problems
}

func (c *controller) change(ctx context.Context, t *target, name string, steps []zone.Step) error {
	if len(steps) == 0 {
		return nil
	}
	verb, summary := describe(steps)
	err := c.env.Client.Effect(ctx, verb, "DNS name "+name, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		if err := c.provider.Apply(ctx, t.zone, steps); err != nil {
			return err
		}
		loop.Log(ctx).Info("changed DNS name", "name", name, "change", summary)
		return nil
	})
	if err == nil {
		c.zoneCache.noteApplied(steps)
	}
	return err
}

func describe(steps []zone.Step) (verb, summary string) {
	var parts []string
	creates, deletes := true, true
	for _, step := range steps {
		creates = creates && step.Old == nil
		deletes = deletes && step.New == nil
		switch s := step.Subject(); {
		case s.Type == zone.TXT:
		case step.New == nil:
			parts = append(parts, "no "+string(s.Type))
		default:
			parts = append(parts, string(s.Type)+" "+strings.Join(s.Values, " "))
		}
	}
	summary = cmp.Or(strings.Join(parts, ", "), "ownership only")
	switch {
	case creates:
		return "create", summary
	case deletes:
		return "delete", summary
	}
	return "update", summary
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
