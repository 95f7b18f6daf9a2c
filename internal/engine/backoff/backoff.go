// Package backoff says how long to pause after failures in a row.
package backoff

import "time"

// Doubling is a pause that starts at First and doubles, up to Last.
type Doubling struct{ First, Last time.Duration }

// After returns the pause that follows so many failures in a row. Without a failure there is none.
func (d Doubling) After(failures int) time.Duration {
	var pause time.Duration
	for ; failures > 0 && pause < d.Last; failures-- {
		pause = d.Next(pause)
	}
	return pause
}

// Next returns the pause that follows this one. First follows zero.
func (d Doubling) Next(pause time.Duration) time.Duration {
	return min(max(2*pause, d.First), d.Last)
}
