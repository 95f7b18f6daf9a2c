package pace

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

type alarm struct{ delay time.Duration }

func (a *alarm) WakeAfter(_ loop.Key, delay time.Duration) { a.delay = delay }

func TestWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Status
		for i, step := range []struct {
			after, takes, wait time.Duration
			key                string
			urgent             bool
			err                error
		}{
			{key: "a", err: errors.New("a failure starts no interval")},
			{key: "a"},
			{key: "b"},
			{key: "a", after: Interval / 4, wait: Interval * 3 / 4},
			{key: "a", urgent: true},
			{key: "a", after: 2 * Interval, takes: Interval / 10},
			{key: "a", wait: 2 * Interval},
			{key: "a", urgent: true, takes: time.Minute},
			{key: "a", wait: longestStretch},
		} {
			time.Sleep(step.after)
			var a alarm
			wrote := false
			err := s.Write(&a, loop.Key{Name: step.key}, step.urgent, func() error { wrote = true; time.Sleep(step.takes); return step.err })
			if !errors.Is(err, step.err) || wrote != (step.wait == 0) || a.delay != step.wait {
				t.Errorf("step %d: wrote %v, waits %v, error %v", i, wrote, a.delay, err)
			}
		}
		if len(s.rests) != 1 {
			t.Errorf("remembers %v", s.rests)
		}
	})
}
