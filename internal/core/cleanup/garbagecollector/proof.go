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
	// proofGathers is how long a proof waits for more owners to share it.
	proofGathers = 50 * time.Millisecond
	proofTimeout = time.Minute
	// proofHolds is how long a proof stays valid, as when removing the finalizer has to be tried again.
	proofHolds = 30 * time.Second
	// proveAgainAfter is the pause after a proof that failed although every watch seemed to work.
	proveAgainAfter = 2 * time.Second
)

// proofQueue holds the owners that wait for the next proof that the graph is complete. A proof costs a list of each
// kind, so all the owners that ask meanwhile share one, and none holds a worker while it waits.
type proofQueue struct {
	waiting []*finalizingOwner
	asked   signal.Change
}

// proof is what the last proof found for one owner.
type proof struct {
	pending bool
	// at is when the proof ended, and obstacles is what it could not see.
	at        time.Time
	obstacles []string
}

// prove reports whether the graph is known to hold every dependent that the owner had when it was deleted,
// or else what stands in the way. The owner is woken when that may have changed. The caller holds mu.
func (c *collector) prove(f *finalizingOwner) (proven bool, obstacles []string) {
	if c.stillStarting(f.key.Namespace) {
		return false, nil
	}
	switch age := time.Since(f.proof.at); {
	case f.proof.pending:
	case len(f.proof.obstacles) == 0 && age < proofHolds:
		return true, nil
	case age < proveAgainAfter:
		c.env.WakeAfter(f.key, proveAgainAfter-age)
		return false, f.proof.obstacles
	default:
		f.proof.pending = true
		c.proofs.waiting = append(c.proofs.waiting, f)
		c.proofs.asked.Notify()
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
		for _, obj := range w.Undecodable() {
			if reaches(namespace, obj.GetNamespace()) {
				obstacles = append(obstacles, fmt.Sprintf("the owners of %s cannot be decoded", w.keyOf(obj)))
			}
		}
	}
	slices.Sort(obstacles)
	return obstacles
}

func (c *collector) serveProofs(ctx context.Context) {
	for ctx.Err() == nil {
		c.mu.Lock()
		asked := c.proofs.asked.Next()
		idle := len(c.proofs.waiting) == 0
		c.mu.Unlock()
		if idle {
			signal.Sleep(ctx, signal.Forever, asked)
		} else if signal.Sleep(ctx, proofGathers, nil) {
			c.proveWaiting(ctx)
		}
	}
}

// proveWaiting answers the owners that asked before it began.
func (c *collector) proveWaiting(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	c.mu.Lock()
	owners := c.proofs.waiting
	c.proofs.waiting = nil
	c.mu.Unlock()
	widest := slices.MinFunc(owners, func(a, b *finalizingOwner) int { return cmp.Compare(a.key.Namespace, b.key.Namespace) }).key.Namespace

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
	for _, f := range owners {
		f.proof = proof{at: time.Now(), obstacles: c.obstacles(f.key.Namespace)}
		if discoveryErr != nil {
			f.proof.obstacles = append(f.proof.obstacles, discoveryErr.Error())
		}
		for i, w := range watches {
			if errs[i] != nil && (f.key.Namespace == "" || w.resource.Namespaced) {
				f.proof.obstacles = append(f.proof.obstacles, errs[i].Error())
			}
		}
		c.env.Wake(f.key)
	}
}

// catchUp returns nil once the graph has heard of all that the server held of the kind. It gives up as soon as the watch fails.
func (c *collector) catchUp(ctx context.Context, w *watch) error {
	for {
		c.mu.Lock()
		state := w.state
		changed := w.stateChanged.Next()
		c.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("%s did not answer within %v", w.name, proofTimeout)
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
