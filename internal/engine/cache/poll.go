package cache

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// pollPeriod is how often a kind is listed if its server has no watch verb, as an aggregated API may not.
const pollPeriod = 15 * time.Second

var errPolled = fmt.Errorf("its server has no watch verb, so it is listed every %v", pollPeriod)

// Polled is nil unless the store is kept up by lists alone. The store is then complete, but may be a pollPeriod old.
func (s *Store) Polled() error {
	if s.polled.Load() {
		return errPolled
	}
	return nil
}

func (f *follower) setPolled(polled bool) {
	if f.polled.Swap(polled) != polled {
		f.notify()
	}
}

// awaitPoll takes the place of a watch. It ends early when the store has to prove itself current.
func (f *follower) awaitPoll(ctx context.Context) {
	f.setPolled(true)
	f.noteRecovery()
	select {
	case <-ctx.Done():
	case <-f.kick:
	case <-time.After(wait.Jitter(pollPeriod, 0.1)):
	}
	f.mustList = true
}
