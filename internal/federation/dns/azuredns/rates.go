package azuredns

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const (
	writers = 8
	// pageSize is the largest there is. With the default of 100, reading a full zone would take more lists than a minute allows.
	pageSize int32 = 1000
	// retries of the SDK outlast a throttle that is counted by the minute, also if it comes without a Retry-After.
	retries = 7
	// longestRetryAfter is the longest that is waited for. The SDK gives up on a longer one, and a listing then starts over.
	longestRetryAfter = 5 * time.Minute
)

// rates keep to what the service allows a zone in a minute: 200 each of creations, updates and deletions, and 60 lists.
type rates struct{ creations, updates, deletions, lists *rate.Limiter }

func newRates() rates {
	// A minute can see a burst, the steady rate, and two more for each writer that was still waiting for another kind.
	writes := func() *rate.Limiter { return rate.NewLimiter(rate.Every(time.Minute/160), 200-160-2*writers) }
	return rates{creations: writes(), updates: writes(), deletions: writes(), lists: rate.NewLimiter(rate.Every(time.Minute/48), 10)}
}

// await waits for the turns of all the steps before any is taken. Otherwise a name would wait without a record.
func (r rates) await(ctx context.Context, steps []zone.Step) error {
	turns := map[*rate.Limiter]int{}
	for _, step := range steps {
		switch {
		case step.Old == nil:
			turns[r.creations]++
		case step.New == nil:
			turns[r.deletions]++
		default:
			turns[r.updates]++
		}
	}
	for _, limiter := range []*rate.Limiter{r.creations, r.deletions, r.updates} {
		if turns[limiter] == 0 {
			continue
		}
		if err := limiter.WaitN(ctx, turns[limiter]); err != nil {
			return err
		}
	}
	return nil
}
