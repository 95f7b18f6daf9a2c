package testbed

import (
	"fmt"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// quietPeriod is how long a settled controller has to be silent. A loop of writes with shorter pauses never is.
const quietPeriod = 5 * time.Second

// AwaitQuiet waits until there has been no write or live read in the namespace ("" for anywhere) for 5 seconds.
// A controller that keeps writing to a settled object fails it, also if the controller backs off.
func (tr *Traffic) AwaitQuiet(t testing.TB, namespace string) {
	t.Helper()
	Eventually(t, tr.Quiet(namespace))
}

// Quiet returns the check that AwaitQuiet waits for.
func (tr *Traffic) Quiet(namespace string) func() error {
	quiet := NoMore(func() []Request { return tr.work(namespace) })
	paused := tr.paused(namespace)
	return func() error {
		// On a slow API server, the pause between status writes can be the longer one.
		quietErr, pausedErr := quiet(), paused()
		if quietErr != nil {
			return quietErr
		}
		return pausedErr
	}
}

// AwaitPause waits out only the pause between two status writes, about a second. It lets controllers finish
// what they have begun, and does not show that they have settled.
func (tr *Traffic) AwaitPause(t testing.TB, namespace string) {
	t.Helper()
	Eventually(t, tr.paused(namespace))
}

// NoMore returns a check that passes once there have been no new requests for 5 seconds, and for three times
// the last pause between requests that the check has seen. So pauses that double are never long enough.
func NoMore(requests func() []Request) func() error {
	return silence(requests, func(lastPause time.Duration) time.Duration { return max(quietPeriod, 3*lastPause) })
}

func (tr *Traffic) paused(namespace string) func() error {
	return silence(func() []Request { return tr.work(namespace) }, func(time.Duration) time.Duration {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return reconcile.StretchPause(reconcile.StatusInterval, 2*tr.slowest) + 100*time.Millisecond
	})
}

func (tr *Traffic) work(namespace string) []Request {
	return tr.Requests(func(r Request) bool { return !r.IsUpkeep() && (namespace == "" || r.Namespace == namespace) })
}

func silence(requests func() []Request, needed func(lastPause time.Duration) time.Duration) func() error {
	count := len(requests())
	since := time.Now()
	var lastPause time.Duration
	return func() error {
		all := requests()
		if len(all) != count {
			count = len(all)
			lastPause = time.Since(since)
			since = time.Now()
		}
		if time.Since(since) < needed(lastPause) {
			return fmt.Errorf("requests go on, the last being %+v", all[max(0, len(all)-5):])
		}
		return nil
	}
}
