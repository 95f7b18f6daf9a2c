package health

import (
	"fmt"
	"sync"
	"time"
)

// Watchdog times steps that hold up a whole controller or process if they hang. The zero value is ready for use.
type Watchdog struct {
	mu    sync.Mutex
	steps map[*step]struct{}
}

type step struct {
	what  string
	began time.Time
}

// Begin times a step until end is called.
func (w *Watchdog) Begin(what string) (end func()) {
	s := &step{what: what, began: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.steps == nil {
		w.steps = map[*step]struct{}{}
	}
	w.steps[s] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.steps, s)
	}
}

// Overdue names a step that has lasted longer than the limit, if there is one.
func (w *Watchdog) Overdue(limit time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for s := range w.steps {
		if time.Since(s.began) > limit {
			return fmt.Errorf("%s has not ended in %v", s.what, limit)
		}
	}
	return nil
}
