package loop

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/fairqueue"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

const (
	// dryPatience is the longest delay that a dry pass skips over. What a controller would do later is no part of taking over.
	dryPatience = 5 * time.Second
	// drySyncs bounds a key's syncs: its writes never happen, so it might ask to be woken for ever.
	drySyncs = 3
)

// Forecast is what one controller would do on taking over.
type Forecast struct {
	Controller string
	Writes     []client.Write
	// Unknown holds what could not be looked at, and why.
	Unknown map[string]string
}

// Check makes one pass over every object, with no claim, and records the writes in place of sending them.
// Controllers that lie dormant are left out. It is an alternative to Run.
func (e *Engine) Check(ctx context.Context) ([]Forecast, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer e.home.cache.Wait()
	defer cancel()
	var passes []*dryPass
	var group errgroup.Group
	for _, r := range e.runners {
		sources, runnable := r.served(e.home.discovery.Latest())
		if !runnable {
			continue
		}
		pass := &dryPass{Forecast: Forecast{Controller: r.Name, Unknown: map[string]string{}}, runner: r, syncs: map[Key]int{}}
		passes = append(passes, pass)
		group.Go(func() error {
			w, err := r.warm(ctx, sources)
			if err == nil {
				r.filledWatches.Store(w)
				err = r.runInstance(ctx, claim.Grant{Identity: "check", Range: claim.Range{Of: 1}, ReachableSince: time.Now}, pass, func() {})
			}
			if err != nil {
				return fmt.Errorf("check %s: %w", r.Name, err)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	forecasts := make([]Forecast, len(passes))
	for i, pass := range passes {
		forecasts[i] = pass.Forecast
	}
	return forecasts, nil
}

// dryPass collects one controller's forecast. Outside a dry pass it is nil, and its methods do nothing.
type dryPass struct {
	runner *runner

	mu sync.Mutex
	Forecast
	syncs map[Key]int
	holds int
}

// record notes a write, and that the key which made it needs no further sync.
func (p *dryPass) record(ctx context.Context, w client.Write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Writes = append(p.Writes, w)
	if l, ok := ctx.Value(logKey{}).(syncLog); ok {
		p.syncs[l.key] = drySyncs
	}
}

func (p *dryPass) admits(key Key) bool {
	if p == nil {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.syncs[key]++
	if p.syncs[key] > drySyncs {
		return false
	}
	delete(p.Unknown, key.String())
	return true
}

func (p *dryPass) fail(key Key, err error) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.Unknown[key.String()] = err.Error()
	}
}

// hold keeps the pass from ending until release is called.
func (p *dryPass) hold() (release func()) {
	if p == nil {
		return func() {}
	}
	add := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.holds += n
	}
	add(1)
	return func() { add(-1) }
}

// awaitEnd returns when nothing has been queued or held on two looks running.
func (p *dryPass) awaitEnd(ctx context.Context, queue *fairqueue.Queue) {
	for quiet := 0; quiet < 2 && signal.Sleep(ctx, 50*time.Millisecond, nil); quiet++ {
		p.mu.Lock()
		if p.holds > 0 || !queue.Idle() {
			quiet = -1
		}
		p.mu.Unlock()
	}
	problems := p.runner.health.Report().Problems
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, problem := range problems {
		p.Unknown[problem.Subject] = problem.Message
	}
}
