package garbagecollector

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flyball-io/flyball/internal/core/cleanup/internal/coverage"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/kit"
)

const (
	// censusGathers is how long a census waits for more owners to share it.
	censusGathers = 50 * time.Millisecond
	censusTimeout = time.Minute
	// proofHolds is how long a census stands for the present, as when removing the finalizer has to be tried again.
	proofHolds = 30 * time.Second
	// recountAfter is the pause after a census that failed although every watch seemed to work.
	recountAfter = 2 * time.Second
)

// census is the queue for the next proof that the graph is complete. One costs a list of each kind, so all
// the owners that ask meanwhile share the next, and none holds a worker while it waits.
type census struct {
	asking []*leaver
	asked  signal.Change
}

// proof is an owner's part in a census.
type proof struct {
	pending bool
	// at is when the census ended, and obstacles is what it could not see.
	at        time.Time
	obstacles []string
}

// prove reports whether the graph is known to hold every dependent that the owner had when it began to leave,
// or else what stands in the way. The owner is woken when that may have changed. The caller holds mu.
func (c *collector) prove(l *leaver) (proven bool, obstacles []string) {
	if c.stillStarting(l.key.Namespace) {
		return false, nil
	}
	switch age := time.Since(l.proof.at); {
	case l.proof.pending:
	case len(l.proof.obstacles) == 0 && age < proofHolds:
		return true, nil
	case age < recountAfter:
		c.env.WakeAfter(l.key, recountAfter-age)
		return false, l.proof.obstacles
	default:
		l.proof.pending = true
		c.census.asking = append(c.census.asking, l)
		c.census.asked.Notify()
	}
	return false, nil
}

// obstacles lists what is known to hide dependents of an owner in the namespace. The caller holds mu.
func (c *collector) obstacles(namespace string) []string {
	obstacles := coverage.Gaps(c.served, c.env.Exclude, func(api discovery.API) bool { return collectable(api) && (namespace == "" || api.Namespaced) })
	for _, w := range c.inScope(namespace) {
		if w.state == failing {
			obstacles = append(obstacles, w.trouble().Error())
		}
	}
	slices.Sort(obstacles)
	return obstacles
}

func (c *collector) takeCensuses(ctx context.Context) {
	for ctx.Err() == nil {
		c.mu.Lock()
		asked, idle := c.census.asked.Next(), len(c.census.asking) == 0
		c.mu.Unlock()
		if idle {
			signal.Sleep(ctx, signal.Forever, asked)
		} else if signal.Sleep(ctx, censusGathers, nil) {
			c.takeCensus(ctx)
		}
	}
}

// takeCensus answers the owners that asked before it began.
func (c *collector) takeCensus(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	c.mu.Lock()
	owners := c.census.asking
	c.census.asking = nil
	c.mu.Unlock()
	widest := slices.MinFunc(owners, func(a, b *leaver) int { return cmp.Compare(a.key.Namespace, b.key.Namespace) }).key.Namespace

	var watches []*watch
	_, discoveryErr := c.env.Discovery.Refresh(ctx)
	if discoveryErr == nil {
		c.followDiscovery()
		c.mu.Lock()
		watches = c.inScope(widest)
		c.mu.Unlock()
	}
	errs := make([]error, len(watches))
	_, _ = kit.Each(len(watches), func(i int) error {
		errs[i] = c.catchUp(ctx, watches[i])
		return nil
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range owners {
		l.proof = proof{at: time.Now(), obstacles: c.obstacles(l.key.Namespace)}
		if discoveryErr != nil {
			l.proof.obstacles = append(l.proof.obstacles, discoveryErr.Error())
		}
		for i, w := range watches {
			if errs[i] != nil && (l.key.Namespace == "" || w.resource.Namespaced) {
				l.proof.obstacles = append(l.proof.obstacles, errs[i].Error())
			}
		}
		c.env.Wake(l.key)
	}
}

// catchUp returns nil once the graph has heard of all that the server held of the kind. It gives up as soon as the watch fails.
func (c *collector) catchUp(ctx context.Context, w *watch) error {
	for {
		c.mu.Lock()
		state, changed := w.state, w.stateChanged.Next()
		c.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("%s did not answer within %v", w.name, censusTimeout)
		case state == failing, state == stopped:
			return w.trouble()
		case state == starting:
			signal.Sleep(ctx, signal.Forever, changed)
		case w.catchUpUnless(ctx, changed):
			return nil
		}
	}
}

func (w *watch) catchUpUnless(ctx context.Context, interrupt <-chan struct{}) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		signal.Sleep(ctx, signal.Forever, interrupt)
		cancel()
	}()
	return w.CatchUp(ctx) == nil && w.Err() == nil
}

// trouble says why a watch that is failing or stopped proves nothing.
func (w *watch) trouble() error {
	return cmp.Or(w.Err(), fmt.Errorf("the watch of %s was interrupted", w.name))
}
