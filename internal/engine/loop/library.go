package loop

import (
	"context"

	"k8s.io/client-go/rest"
)

// Context ends with the instance.
func (e *Env) Context() context.Context { return e.ctx }

// Credentials returns the process's own, for a library that several controllers share and that makes its
// own clients. Its writes must still pass through Client.Effect.
func (e *Env) Credentials() *rest.Config { return rest.CopyConfig(e.runner.engine.REST) }

// BackgroundStop returns the channel that stops a library's own background work, which closes when ctx ends. Such work
// may change things past the client's seam, so in a dry pass the channel is closed from the start.
func (e *Env) BackgroundStop(ctx context.Context) <-chan struct{} {
	if e.pass == nil {
		return ctx.Done()
	}
	stopped := make(chan struct{})
	close(stopped)
	return stopped
}
