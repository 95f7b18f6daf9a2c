package child

import (
	"context"
	"os"
	"time"
)

// awaitHold returns once the spec's Hold file is there, or is not, as asked, or when ctx ends.
func (p *Process) awaitHold(ctx context.Context, there bool) {
	for ctx.Err() == nil {
		if _, err := os.Stat(p.spec.Hold); (err == nil) == there {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// runUnlessHeld runs the process once, from when it is not held until it is.
func (p *Process) runUnlessHeld(ctx context.Context) error {
	if p.spec.Hold == "" {
		return p.run(ctx)
	}
	p.awaitHold(ctx, false)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		p.awaitHold(ctx, true)
		cancel()
	}()
	return p.run(ctx)
}
