package loop

import "time"

// Remaining returns how much is left of a wait that began at start. A dry pass skips the short waits that WakeAfter skips.
func (e *Env) Remaining(start time.Time, wait time.Duration) time.Duration {
	left := max(0, wait-time.Since(start))
	if e.pass != nil && left <= dryPatience {
		return 0
	}
	return left
}
