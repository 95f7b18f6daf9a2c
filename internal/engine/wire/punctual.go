package wire

import (
	"context"
	"io"
	"net/http"
	"time"
)

type sendByKey struct{}

// SendBy returns a context under which no request's body is sent after the given time.
//
// A context's deadline cannot promise that. It is a timer, and in a process that was frozen past it the timer
// races with the request. A body is read only once the headers have gone, which starts the server's own
// time-out. So a freeze before that moment is caught here, and a freeze after it by the server.
func SendBy(ctx context.Context, last time.Time) context.Context {
	return context.WithValue(ctx, sendByKey{}, last)
}

// punctual is the transport that enforces SendBy.
type punctual struct{ next http.RoundTripper }

func (p punctual) RoundTrip(r *http.Request) (*http.Response, error) {
	last, bounded := r.Context().Value(sendByKey{}).(time.Time)
	if !bounded || r.Body == nil {
		return p.next.RoundTrip(r)
	}
	guarded := *r
	guarded.Body = punctualBody{r.Body, last}
	if r.GetBody != nil {
		guarded.GetBody = func() (io.ReadCloser, error) {
			body, err := r.GetBody()
			return punctualBody{body, last}, err
		}
	}
	return p.next.RoundTrip(&guarded)
}

// WrappedRoundTripper lets client-go reach the transport to close its connections.
func (p punctual) WrappedRoundTripper() http.RoundTripper { return p.next }

type punctualBody struct {
	io.ReadCloser
	last time.Time
}

func (b punctualBody) Read(p []byte) (int, error) {
	if time.Now().After(b.last) {
		return 0, context.DeadlineExceeded
	}
	return b.ReadCloser.Read(p)
}
