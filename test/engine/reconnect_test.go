package engine

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestAWatchThatKeepsBreakingButWorksBetweenIsReopenedAtOnce(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	const watches, lasting = 8, 1500 * time.Millisecond
	opened := make(chan time.Time, watches)
	c := probe(idle, []loop.Watch{loop.Reads(templatesOf(bed.Namespace(t)))})
	start(t, bed, alone(c), func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err != nil || r.Verb != "watch" || r.Resource != "podtemplates" {
			return response, err
		}
		select {
		case opened <- time.Now():
		default:
		}
		silent := response.Body
		broken, feed := io.Pipe()
		response.Body = broken
		time.AfterFunc(lasting, func() { feed.CloseWithError(errors.Join(errCut, silent.Close())) })
		return response, nil
	}, health.Active)

	testbed.Eventually(t, func() error { return testbed.Equal("watches", len(opened), watches) })
	for range watches - 2 {
		<-opened
	}
	// A delay that had doubled each time would now be over 6 s.
	before, last := <-opened, <-opened
	if gap := last.Sub(before) - lasting; gap > 4*time.Second {
		t.Errorf("the watch was reopened after %v", gap)
	}
}
