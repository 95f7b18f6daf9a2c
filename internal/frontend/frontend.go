// Package frontend is the parent of the packages that turn a command line into a Config.
package frontend

import (
	"fmt"
	"time"

	"github.com/flyball-io/flyball/internal/engine/claim"
)

// CheckElection checks the leader election flags PREFIX-retry-period, PREFIX-renew-deadline and PREFIX-lease-duration.
func CheckElection(prefix string, timing claim.Timing) error {
	if err := timing.Validate(); err != nil {
		return fmt.Errorf("%[1]s-retry-period, %[1]s-renew-deadline and %[1]s-lease-duration: %[2]w", prefix, err)
	}
	if timing.Duration < time.Second {
		return fmt.Errorf("%s-lease-duration must be at least 1s", prefix)
	}
	return nil
}
