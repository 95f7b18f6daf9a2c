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
