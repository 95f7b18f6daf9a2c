package fleet

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/client-go/transport"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

// giveUpAfter ends a request whose server is silent for so long. A long answer that keeps coming is not cut short,
// and a watch or a followed log may be silent once it has begun.
func giveUpAfter(silence time.Duration) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper { return impatient{next, silence} }
}

type impatient struct {
	next    http.RoundTripper
	silence time.Duration
}

func (t impatient) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	timer := time.AfterFunc(t.silence, func() { cancel(fmt.Errorf("no answer in %v", t.silence)) })
	response, err := t.next.RoundTrip(r.WithContext(ctx))
	timer.Stop()
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		cancel(nil)
		return nil, err
	}
	body := &impatientBody{ReadCloser: response.Body, ctx: ctx, cancel: cancel, timer: timer, silence: t.silence}
	if query := r.URL.Query(); query.Has("watch") || query.Has("follow") {
		body.silence = signal.Forever
	}
	response.Body = body
	return response, nil
}

type impatientBody struct {
	io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	silence time.Duration
}

func (b *impatientBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.silence)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil {
		err = cmp.Or(context.Cause(b.ctx), err)
	}
	return n, err
}

func (b *impatientBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
