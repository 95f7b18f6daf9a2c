package reconcile

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flyball-io/flyball/internal/engine/fairqueue"
)

type alarm struct{ delay time.Duration }

func (a *alarm) WakeAfter(_ fairqueue.Key, delay time.Duration) { a.delay = delay }

func TestStatusPacer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s StatusPacer
		for i, step := range []struct {
			after, takes, wait time.Duration
			key                string
			urgent             bool
			err                error
		}{
			{key: "a", err: errors.New("a failure starts no interval")},
			{key: "a"},
			{key: "b"},
			{key: "a", after: StatusInterval / 4, wait: StatusInterval * 3 / 4},
			{key: "a", urgent: true},
			{key: "a", after: 2 * StatusInterval, takes: StatusInterval / 10},
			{key: "a", wait: 2 * StatusInterval},
			{key: "a", urgent: true, takes: time.Minute},
			{key: "a", wait: longestStretch},
		} {
			time.Sleep(step.after)
			var a alarm
			wrote := false
			err := s.Write(&a, fairqueue.Key{Name: step.key}, step.urgent, func() error { wrote = true; time.Sleep(step.takes); return step.err })
			if !errors.Is(err, step.err) || wrote != (step.wait == 0) || a.delay != step.wait {
				t.Errorf("step %d: wrote %v, waits %v, error %v", i, wrote, a.delay, err)
			}
		}
		if len(s.rests) != 1 {
			t.Errorf("remembers %v", s.rests)
		}
	})
}
