package route53

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdk "github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"
	"golang.org/x/time/rate"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// requestsPerSecond leaves one of the account's five for uneven delays, and for its other clients.
const requestsPerSecond = 4

// withinRate spaces all of a client's requests, and leaves the throttled ones to its caller.
func withinRate(o *sdk.Options) {
	o.HTTPClient = spaced{o.HTTPClient, rate.NewLimiter(requestsPerSecond, 1)}
	o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
		r.MaxAttempts = zone.Attempts
		r.RateLimiter = ratelimit.None
		r.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return zone.Pause(attempt), nil })
		notThrottled := retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if throttled(err) {
				return aws.FalseTernary
			}
			return aws.UnknownTernary
		})
		r.Retryables = append([]retry.IsErrorRetryable{notThrottled}, r.Retryables...)
	})
}

type spaced struct {
	next    sdk.HTTPClient
	limiter *rate.Limiter
}

func (s spaced) Do(request *http.Request) (*http.Response, error) {
	if err := s.limiter.Wait(request.Context()); err != nil {
		return nil, err
	}
	return s.next.Do(request)
}

// throttled includes PriorRequestNotComplete.
func throttled(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
}

// classify gives a refusal in package zone's terms, and without the request's ID, so that it reads the same each time.
func classify(err error) error {
	if refusal, refused := errors.AsType[*types.InvalidChangeBatch](err); refused {
		return fmt.Errorf("%w: %s", zone.ErrConflict, strings.Join(append(refusal.Messages, refusal.ErrorMessage()), " "))
	}
	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	_, busy := errors.AsType[*types.PriorRequestNotComplete](err)
	switch {
	case !answered:
		return err
	case busy:
		return fmt.Errorf("%w: %w", zone.ErrBusy, answer.Err)
	case throttled(err):
		return fmt.Errorf("%w: %w", zone.ErrThrottled, answer.Err)
	case answer.HTTPStatusCode() >= http.StatusBadRequest && answer.HTTPStatusCode() < http.StatusInternalServerError:
		return fmt.Errorf("%w: %w", zone.ErrRefused, answer.Err)
	}
	return err
}

// patiently calls an operation of the SDK, and waits out throttling.
func patiently[In, Out any](ctx context.Context, operation func(context.Context, In, ...func(*sdk.Options)) (Out, error), input In) (Out, error) {
	return zone.Patiently(ctx, func() (Out, error) {
		output, err := operation(ctx, input)
		return output, classify(err)
	})
}
