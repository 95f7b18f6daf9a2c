package clouddns

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"google.golang.org/api/googleapi"

	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// send repeats a request while the server fails, which the SDK leaves to its caller.
func send[T any](ctx context.Context, do func(...googleapi.CallOption) (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		result, err := do()
		answer, answered := errors.AsType[*googleapi.Error](err)
		if !answered {
			return result, err
		}
		if answer.Code < http.StatusInternalServerError {
			return result, classify(answer)
		}
		if attempt == zone.Attempts || !signal.Sleep(ctx, zone.Pause(attempt), nil) {
			return result, err
		}
	}
}

// patiently is send that also waits out throttling.
func patiently[T any](ctx context.Context, do func(...googleapi.CallOption) (T, error)) (T, error) {
	return zone.Patiently(ctx, func() (T, error) { return send(ctx, do) })
}

// classify gives a refusal in package zone's terms.
func classify(refusal *googleapi.Error) error {
	hasReason := func(reasons ...string) bool {
		return slices.ContainsFunc(refusal.Errors, func(item googleapi.ErrorItem) bool { return slices.Contains(reasons, item.Reason) })
	}
	switch {
	case refusal.Code == http.StatusTooManyRequests || hasReason("rateLimitExceeded", "userRateLimitExceeded"):
		return fmt.Errorf("%w: %s", zone.ErrThrottled, refusal.Message)
	case hasReason("conditionNotMet", "notFound", "alreadyExists", "cnameResourceRecordSetConflict"):
		return fmt.Errorf("%w: %s", zone.ErrConflict, refusal.Message)
	}
	return fmt.Errorf("%w: %d %s", zone.ErrRefused, refusal.Code, refusal.Message)
}
