package reconcile

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/fairqueue"
)

// StatusInterval is the least time between an object's status writes, unless the later one is urgent.
const StatusInterval = time.Second

// longestStretch bounds a pause that a slow server has stretched.
const longestStretch = 3 * time.Second

// StretchPause lengthens the pause after a write to twenty times what that write took. A server that answers
// slowly is short of time, and the changes that come meanwhile then share a write.
func StretchPause(pause, took time.Duration) time.Duration {
	return max(pause, min(20*took, longestStretch))
}

// Waker asks for a later sync. A loop.Env is one.
type Waker interface {
	WakeAfter(key fairqueue.Key, delay time.Duration)
}

// StatusPacer lets status changes that come in a burst share one write. The zero value is ready for concurrent use.
type StatusPacer struct {
	mu sync.Mutex
	// rests holds when each key that was lately written may be again.
	rests map[fairqueue.Key]time.Time
	swept time.Time
}

// Write calls write, unless the change is not urgent and the key's status was written within the
// StatusInterval: then it wakes the key when that is over. The first change after a quiet spell never waits.
func (s *StatusPacer) Write(waker Waker, key fairqueue.Key, urgent bool, write func() error) error {
	s.mu.Lock()
	left := time.Until(s.rests[key])
	s.mu.Unlock()
	if left > 0 && !urgent {
		waker.WakeAfter(key, left)
		return nil
	}
	start := time.Now()
	if err := client.IgnoreGone(write()); err != nil {
		return fmt.Errorf("update status: %w", err)
	}
	s.note(key, time.Now(), StretchPause(StatusInterval, time.Since(start)))
	return nil
}

func (s *StatusPacer) note(key fairqueue.Key, now time.Time, rest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rests == nil {
		s.rests = map[fairqueue.Key]time.Time{}
	}
	if now.Sub(s.swept) > StatusInterval {
		maps.DeleteFunc(s.rests, func(_ fairqueue.Key, until time.Time) bool { return now.After(until) })
		s.swept = now
	}
	s.rests[key] = now.Add(rest)
}
