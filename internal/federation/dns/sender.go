package dns

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/batch"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const (
	// writeTimeout outlasts a throttle that is counted by the minute.
	writeTimeout = 2 * time.Minute
	// firstRetry is the pause before the zone is read after a failed change. It doubles, up to the refresh period.
	firstRetry = time.Second
	// routineThrottles is how many requests in a row may be throttled before someone should look.
	routineThrottles = 5
)

// sender takes the queue's requests to the provider, and their outcome to the zone's cache and the Services.
type sender struct {
	*controller
	zone      zone.Zone
	throttles atomic.Int64
}

// startWriting returns the queue of the zone's changes, whose writers run until the claim ends.
func (c *controller) startWriting(z zone.Zone) *batch.Queue {
	limits := c.provider.Limits()
	queue := batch.NewQueue(limits.Batch, &sender{controller: c, zone: z})
	for range limits.Writers {
		c.env.Go(queue.Write)
	}
	return queue
}

func (s *sender) Send(ctx context.Context, changes []batch.Change) error {
	var steps []zone.Step
	for _, change := range changes {
		steps = append(steps, change.Steps...)
	}
	verb, _ := describe(steps)
	err := s.env.Client.Effect(ctx, verb, "DNS zone "+s.zone.Name, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		return s.provider.Apply(ctx, s.zone, steps)
	})
	s.reportThrottling(err)
	if err != nil {
		return err
	}
	s.zoneCache.noteApplied(steps)
	for _, change := range changes {
		_, summary := describe(change.Steps)
		loop.Log(ctx).Info("changed DNS name", "object", change.Service.String(), "name", change.Name, "change", summary)
	}
	return nil
}

func (s *sender) reportThrottling(err error) {
	const subject = "DNS changes"
	if !errors.Is(err, zone.ErrThrottled) {
		s.throttles.Store(0)
		s.env.Degrade(subject, nil)
		return
	}
	if s.throttles.Add(1) > routineThrottles {
		s.env.Degrade(subject, fmt.Errorf("they wait, because %w", err))
	}
}

// Failed has the zone read, which wakes the Service to try again.
func (s *sender) Failed(change batch.Change, failures int) {
	s.zoneCache.markUnknown(change.Name)
	s.env.WakeAfter(zoneKey, backoff.Doubling{First: firstRetry, Last: s.period}.After(failures))
}

func (s *sender) Answered(service loop.Key) { s.env.Wake(service) }
