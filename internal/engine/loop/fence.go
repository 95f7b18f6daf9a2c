package loop

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// stopPatience is how long an instance's syncs and tasks have to return once their context has ended.
const stopPatience = time.Second

// fence gives an instance's writes their deadlines, and refuses every write once it is closed.
type fence struct {
	claimDeadline func() time.Time
	// effects counts the changes outside the API server that are under way. They have no deadline.
	effects atomic.Int64

	mu     sync.Mutex
	closed bool
	// latest is the latest deadline that any write was given.
	latest time.Time
}

func (f *fence) deadline() time.Time {
	// No request lasts longer than this, however long the lease.
	deadline := time.Now().Add(time.Minute)
	if f.claimDeadline != nil {
		if claimed := f.claimDeadline(); claimed.Before(deadline) {
			deadline = claimed
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return time.Time{}
	}
	if deadline.After(f.latest) {
		f.latest = deadline
	}
	return deadline
}

// close returns the time past which no write of the instance can be in flight.
func (f *fence) close() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return f.latest
}

// protectsEffect reports whether a change outside the API server is under way, and the claim still keeps others from making one.
func (f *fence) protectsEffect() bool {
	return f.effects.Load() > 0 && f.claimDeadline != nil && time.Now().Before(f.claimDeadline())
}

var errLeftBehind = errors.New("a sync or task did not return when its claim ended, and was left behind")

// drain waits for the syncs and tasks of an instance whose context has ended. Any that hang are left behind
// once they can no longer write, so that the claim can move on or be taken again.
func (e *Env) drain() {
	defer e.runner.engine.watchdog.Begin("the stop of " + e.runner.Name)()
	patience := max(time.Until(e.fence.close()), stopPatience)
	drained := make(chan struct{})
	go func() {
		e.running.Wait()
		close(drained)
	}()
	for {
		select {
		case <-drained:
			return
		case <-time.After(patience):
		}
		if !e.fence.protectsEffect() {
			break
		}
		patience = stopPatience
	}
	problems := e.runner.health.Reporter()
	problems.Set("stop", errLeftBehind)
	go func() {
		<-drained
		problems.Close()
	}()
}
