// Package pace lets status changes that come in a burst share one write.
package pace

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// Interval is the least time between an object's status writes, unless the later one is urgent.
const Interval = time.Second

// Waker asks for a later sync. A loop.Env is one.
type Waker interface {
	WakeAfter(key loop.Key, delay time.Duration)
}

// Status paces the status writes of one controller. The zero value is ready for concurrent use.
type Status struct {
	mu      sync.Mutex
	written map[loop.Key]time.Time
	swept   time.Time
}

// Write calls write, unless the change is not urgent and the key's status was written within the
// Interval: then it wakes the key when that is over. The first change after a quiet spell never waits.
func (s *Status) Write(waker Waker, key loop.Key, urgent bool, write func() error) error {
	s.mu.Lock()
	left := time.Until(s.written[key].Add(Interval))
	s.mu.Unlock()
	if left > 0 && !urgent {
		waker.WakeAfter(key, left)
		return nil
	}
	if err := client.IgnoreGone(write()); err != nil {
		return fmt.Errorf("update status: %w", err)
	}
	s.note(key, time.Now())
	return nil
}

func (s *Status) note(key loop.Key, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written == nil {
		s.written = map[loop.Key]time.Time{}
	}
	if now.Sub(s.swept) > Interval {
		maps.DeleteFunc(s.written, func(_ loop.Key, at time.Time) bool { return now.Sub(at) > Interval })
		s.swept = now
	}
	s.written[key] = now
}
