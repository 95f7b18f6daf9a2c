package zone

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

const (
	// Attempts is how often a request is sent to a server that fails. It is low, because other changes wait meanwhile.
	Attempts = 3
	// throttledAttempts outlast a quota that is counted by the minute.
	throttledAttempts = 12
)

var pauses = backoff.Doubling{First: 100 * time.Millisecond, Last: 12800 * time.Millisecond}

// Pause is how long to wait after a request has been throttled, or has failed, so many times in a row.
func Pause(failures int) time.Duration { return wait.Jitter(pauses.After(failures), 1) }

// Patiently sends a request again while it is throttled. A listing uses it for each page, and so never starts over.
func Patiently[T any](ctx context.Context, send func() (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		result, err := send()
		if attempt == throttledAttempts || !errors.Is(err, ErrThrottled) {
			return result, err
		}
		if !signal.Sleep(ctx, Pause(attempt), nil) {
			return result, err
		}
	}
}
