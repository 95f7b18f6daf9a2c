// Package signal lets goroutines sleep until something has changed.
package signal

import (
	"context"
	"sync"
	"time"
)

// Change wakes everyone who waits for it. The zero value is ready for use.
type Change struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that closes at the next Notify. Take it before reading the state that it guards.
func (c *Change) Next() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return c.next
}

// Notify wakes the present waiters.
func (c *Change) Notify() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}

// Sleep waits for the time to pass, wake to close or ctx to end. It reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Forever is a time to Sleep for when only a change matters.
const Forever = 100 * 365 * 24 * time.Hour
