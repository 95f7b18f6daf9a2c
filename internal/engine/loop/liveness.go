package loop

import (
	"cmp"
	"context"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// Alive returns an error once the process has been unable to work or rejoin for StuckAfter, so that only
// a restart is left to try. What delays one key or one kind does not count.
func (e *Engine) Alive() error {
	return cmp.Or(e.watchdog.Overdue(e.StuckAfter), e.process.Absent(e.StuckAfter))
}

// keepCheckingHandlers finds a handler that blocks, which stops its watch for every controller.
func (e *Engine) keepCheckingHandlers(ctx context.Context) {
	for signal.Sleep(ctx, e.StuckAfter/6, nil) {
		for _, store := range e.stores() {
			end := e.watchdog.Begin("a handler of " + store.Source().String())
			store.AwaitHandlers()
			end()
		}
	}
}

// stores returns the stores of every cluster.
func (e *Engine) stores() []*cache.Store {
	stores := e.home.cache.Stores()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, b := range e.remotes {
		stores = append(stores, b.cache.Stores()...)
	}
	return stores
}
