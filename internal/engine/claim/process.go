package claim

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/mutant"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Grant lets an instance of a controller work on a range.
type Grant struct {
	Range    Range
	Identity string
	// VacantSince, unless it is zero, is a time since which nobody has worked on the range.
	VacantSince time.Time
	// ReachableSince returns since when flyball's processes have reached the API server without an outage.
	ReachableSince func() time.Time
	// Deadline returns the time past which nothing may be written. It moves on with each renewal.
	// Call it for each write: it may first have to read the incumbent's Lease.
	Deadline func() time.Time
}

// Candidate is a controller that this process may run.
type Candidate struct {
	Controller string
	Sharded    bool
	// Incumbent, if set, is the Lease of another program that runs this controller too.
	Incumbent *Incumbent
	Health    *health.Entry
	// Run works until ctx ends, and returns only when it has no write in flight.
	Run func(ctx context.Context, grant Grant)

	ready, granted atomic.Bool
}

// Options configure a Process.
type Options struct {
	// Conn carries the renewals, which wait behind no cap.
	Conn *wire.Conn
	// MakeWay holds the process's other requests back, from the given time until resume is called.
	MakeWay    func(from time.Time) (resume func())
	Cache      *cache.Cache
	Namespace  string
	Slice      string
	Shards     int
	Timing     Timing
	Candidates []*Candidate
	// Duties has an entry for each of the candidates' incumbents, by namespace/name.
	Duties map[string]Duties
	// Unwanted are the controllers that the operator wants nobody to run.
	Unwanted []string
	Log      *slog.Logger
}

// Rights returns what a process needs for its Leases. They cannot be narrowed by name, since taking
// over means voiding the Lease of any other process.
func Rights(namespace string, incumbents []Incumbent) []rbac.Right {
	rights := []rbac.Right{rbac.May(kind.Lease.Only(kind.Scope{Namespace: namespace}), rbac.Get, rbac.List, rbac.Watch, rbac.Create, rbac.Update)}
	for _, in := range incumbents {
		if in.Namespace != namespace {
			// Not a Role, because that namespace need not exist.
			rights = append(rights, in.Rights()...)
		}
	}
	return rights
}

// Rights returns what a process needs for an incumbent's Lease.
func (in Incumbent) Rights() []rbac.Right {
	return []rbac.Right{rbac.May(kind.Lease, rbac.Get, rbac.List, rbac.Watch, rbac.Update).Named(in.Name), rbac.May(kind.Lease, rbac.Create)}
}

// Process takes part in the division of work on behalf of one flyball process.
type Process struct {
	Options
	started time.Time
	// readiness tells of a change in what the process can run.
	readiness signal.Change
	term      atomic.Pointer[term]
	listed    chan struct{}
	// lastHeld is the time of the last renewal, or of the start, and lastAway that of the last try to join that found no server.
	lastHeld, lastAway atomic.Pointer[time.Time]
	// reachable is what Grant.ReachableSince returns. It is nil until the first renewal.
	reachable atomic.Pointer[time.Time]
	latencies latencies
	// widening guards Duties.
	widening sync.Mutex
}

// New returns a process that has not joined yet.
func New(opts Options) *Process {
	if opts.Timing.Duration > LongestLease {
		opts.Log.Warn("shortening the process's lease to the longest that others wait for", "given", opts.Timing.Duration, "used", LongestLease)
	}
	opts.Timing = opts.Timing.bounded()
	p := &Process{Options: opts, started: time.Now().UTC(), listed: make(chan struct{})}
	p.lastHeld.Store(new(time.Now()))
	return p
}

// SetReady says whether the candidate could start work at once. Only then does it take or keep claims.
func (p *Process) SetReady(c *Candidate, ready bool) {
	if c.ready.Swap(ready) != ready {
		p.readiness.Notify()
	}
}

// Joined returns nil while the process holds its Lease.
func (p *Process) Joined() error {
	if t := p.term.Load(); t == nil || time.Now().After(t.deadline()) {
		return errors.New("this process holds no Lease")
	}
	return nil
}

// Missing returns the missing controllers of each incumbent's Lease, while the process is a member.
func (p *Process) Missing() map[string][]Missing {
	if t := p.term.Load(); t != nil {
		return t.leases.latest().missing
	}
	return nil
}

// Run takes and gives up claims until ctx ends, and then drains and releases them. A process that
// loses its Lease stops its controllers and joins again under a new identity.
func (p *Process) Run(ctx context.Context) {
	// Watches and renewals have to outlast ctx, by as long as draining takes.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	watches := map[kind.Scope]*leaseWatch{}
	follow := func(scope kind.Scope) *leaseWatch {
		if watches[scope] == nil {
			watches[scope] = newLeaseWatch(lasting, p.Cache.Use(lasting, kind.Lease.Only(scope).Source()))
		}
		return watches[scope]
	}
	own := follow(kind.Scope{Namespace: p.Namespace})
	leasesOf := func(in *Incumbent) *leaseWatch {
		if in == nil || in.Namespace == p.Namespace {
			return own
		}
		return follow(kind.Scope{Namespace: in.Namespace, Fields: "metadata.name=" + in.Name})
	}
	incumbents := map[string]*leaseWatch{}
	for _, c := range p.Candidates {
		if c.Incumbent != nil {
			incumbents[c.Incumbent.String()] = leasesOf(c.Incumbent)
		}
	}
	var observing sync.WaitGroup
	defer observing.Wait()
	all := slices.Collect(maps.Values(watches))
	observing.Go(func() { p.awaitLists(ctx, all) })
	observing.Go(func() { gauges{Process: p, own: own, incumbents: incumbents}.count(ctx) })
	var last *term
	for own.store.Filled(ctx) == nil {
		t := &term{Process: p, identity: newIdentity(), leases: own, guards: map[*Incumbent]*guard{}}
		for _, c := range p.Candidates {
			if in := c.Incumbent; in != nil {
				t.guards[in] = &guard{Incumbent: *in, permit: permit{readiness: &p.readiness}, term: t, leases: leasesOf(in)}
			}
		}
		if !t.join(ctx, last) {
			return
		}
		p.term.Store(t)
		p.Log.Info("joined", "identity", t.identity, "lease", p.Namespace+"/"+t.lease.Name)
		t.serve(ctx, lasting)
		p.term.Store(nil)
		last = t
	}
}

// serve runs one term, until ctx ends or the Lease is lost.
func (t *term) serve(ctx, lasting context.Context) {
	upkeepCtx, stopUpkeep := context.WithCancel(lasting)
	workCtx, stopWork := context.WithCancel(ctx)
	var upkeep, work sync.WaitGroup
	own := t.lease.Name
	t.ending = workCtx.Done()
	upkeep.Go(func() {
		defer stopWork()
		if lost := t.keepRenewing(upkeepCtx); lost != nil {
			leasesLost.Inc()
			t.Log.Warn("lost the lease; dropping every claim", "identity", t.identity, "cause", lost)
		}
	})
	upkeep.Go(func() { t.voidExpired(upkeepCtx, own) })
	for _, g := range t.guards {
		upkeep.Go(func() { g.run(upkeepCtx) })
	}
	for _, c := range t.Candidates {
		h := &holder{term: t, Candidate: c, running: map[Range]*instance{}}
		work.Go(func() {
			h.run(workCtx)
			// One controller's slow request must not hold up the others, so they then release their claims one by one.
			upkeep.Go(func() {
				if signal.Sleep(upkeepCtx, drainPatience, nil) {
					h.run(upkeepCtx)
				}
			})
		})
	}
	<-workCtx.Done()
	t.readiness.Notify()
	work.Wait()
	stopUpkeep()
	upkeep.Wait()
	if ctx.Err() != nil {
		t.leave(lasting)
	}
}

func newIdentity() string {
	host, _ := os.Hostname() // An identity is unique without it.
	return host + "_" + rand.String(10)
}

func (t *term) canRun(c *Candidate) bool {
	select {
	case <-t.ending:
		return false
	default:
		return c.ready.Load() && time.Now().Before(t.deadlineFor(c))
	}
}

// deadlineFor is the earlier of the process's deadline and the incumbent's.
func (t *term) deadlineFor(c *Candidate) time.Time {
	g := t.guards[c.Incumbent]
	if g == nil || mutant.NoFencing {
		return t.deadline()
	}
	return earlier(t.deadline(), g.current().until)
}

// writeDeadline is deadlineFor, for a write that is about to be sent.
func (t *term) writeDeadline(c *Candidate) time.Time {
	g := t.guards[c.Incumbent]
	if g == nil || mutant.NoFencing {
		return t.deadline()
	}
	guarded := g.writeDeadline(t.deadline(), g.timing().Deadline)
	return earlier(t.deadline(), guarded)
}
