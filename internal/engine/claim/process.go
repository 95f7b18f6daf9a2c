package claim

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Timing is the pace of a Lease.
type Timing struct {
	// Duration is how long others wait for a renewal. It is stored in whole seconds.
	Duration time.Duration
	// Deadline is how long the holder goes on writing after it sent its last good renewal.
	Deadline time.Duration
	// Period is the time between renewals.
	Period time.Duration
}

// TimingFor returns the pace for a lease of the given length.
func TimingFor(duration time.Duration) Timing {
	return Timing{Duration: duration, Deadline: duration * 4 / 5, Period: min(duration/4, 2*time.Second)}
}

// Validate checks that a holder stops writing before others may take over.
func (t Timing) Validate() error {
	if t.Period <= 0 || t.Period >= t.Deadline || t.Deadline >= t.Duration {
		return fmt.Errorf("the renewal period (%v) must be positive and shorter than the renew deadline (%v), and that shorter than the lease (%v)", t.Period, t.Deadline, t.Duration)
	}
	return nil
}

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
			rights = append(rights, rbac.May(kind.Lease, rbac.Get, rbac.List, rbac.Watch, rbac.Update).Named(in.Name), rbac.May(kind.Lease, rbac.Create))
		}
	}
	return rights
}

// Process takes part in the division of work on behalf of one flyball process.
type Process struct {
	Options
	started time.Time
	// readiness tells of a change in what the process can run.
	readiness signal.Change
	term      atomic.Pointer[term]
	surveyed  chan struct{}
	// lastHeld is the time of the last renewal, or of the start, and lastAway that of the last try to join that found no server.
	lastHeld, lastAway atomic.Pointer[time.Time]
	// reachable is what Grant.ReachableSince returns. It is nil until the first renewal.
	reachable atomic.Pointer[time.Time]
	// widening guards Duties.
	widening sync.Mutex
}

// New returns a process that has not joined yet.
func New(opts Options) *Process {
	p := &Process{Options: opts, started: time.Now().UTC(), surveyed: make(chan struct{})}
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
		return t.roster.latest().missing
	}
	return nil
}

// Run takes and gives up claims until ctx ends, and then drains and releases them. A process that
// loses its Lease stops its controllers and joins again under a new identity.
func (p *Process) Run(ctx context.Context) {
	// Watches and renewals have to outlast ctx, by as long as draining takes.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	rosters := map[kind.Scope]*roster{}
	follow := func(scope kind.Scope) *roster {
		if rosters[scope] == nil {
			rosters[scope] = newRoster(lasting, p.Cache.Use(lasting, kind.Lease.Only(scope).Source()))
		}
		return rosters[scope]
	}
	own := follow(kind.Scope{Namespace: p.Namespace})
	leasesOf := func(in *Incumbent) *roster {
		if in == nil || in.Namespace == p.Namespace {
			return own
		}
		return follow(kind.Scope{Namespace: in.Namespace, Fields: "metadata.name=" + in.Name})
	}
	incumbents := map[string]*roster{}
	for _, c := range p.Candidates {
		if c.Incumbent != nil {
			incumbents[c.Incumbent.String()] = leasesOf(c.Incumbent)
		}
	}
	var surveying sync.WaitGroup
	defer surveying.Wait()
	all := slices.Collect(maps.Values(rosters))
	surveying.Go(func() { p.survey(ctx, all) })
	surveying.Go(func() { shortfalls{Process: p, own: own, incumbents: incumbents}.count(ctx) })
	var last *term
	for own.store.Filled(ctx) == nil {
		t := &term{Process: p, identity: newIdentity(), roster: own, guards: map[*Incumbent]*guard{}}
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

const problemsShown, problemLength = 3, 300

// record describes the process as it now stands.
func (t *term) record() Record {
	r := Record{
		Slice: t.Slice, Version: version.String(), Shards: t.Shards, Started: t.started, Duties: t.widenDuties(), Unwanted: t.Unwanted,
		Stopped: map[string]string{}, Unable: map[string]string{}, Problems: map[string][]health.Problem{},
	}
	for _, c := range t.Candidates {
		report := c.Health.Report()
		if t.canRun(c) {
			r.Ready = append(r.Ready, c.Controller)
		} else {
			r.Waiting = append(r.Waiting, c.Controller)
		}
		if !c.Sharded {
			r.Singletons = append(r.Singletons, c.Controller)
		}
		if report.State == health.Dormant {
			r.Dormant = append(r.Dormant, c.Controller)
		} else if report.Unable != "" {
			r.Unable[c.Controller] = report.Unable[:min(len(report.Unable), problemLength)]
		}
		problems := report.Problems
		if report.Stuck != "" {
			problems = append([]health.Problem{{Subject: "stuck", Message: report.Stuck}}, problems...)
		}
		if more := len(problems) - problemsShown; more > 0 {
			problems = append(problems[:problemsShown], health.Problem{Subject: "more", Message: fmt.Sprintf("%d more in /readyz?verbose", more)})
		}
		for _, problem := range problems {
			problem.Message = problem.Message[:min(len(problem.Message), problemLength)]
			r.Problems[c.Controller] = append(r.Problems[c.Controller], problem)
		}
	}
	for _, g := range t.guards {
		r.Guards = append(r.Guards, g.String())
		if version := g.stoppedFor(); version != "" {
			r.Stopped[g.String()] = version
		}
	}
	slices.Sort(r.Guards)
	return r
}

// widenDuties returns the process's duties. What a slice adds to them stays after the slice has gone.
func (t *term) widenDuties() map[string]Duties {
	t.widening.Lock()
	defer t.widening.Unlock()
	widened := map[string]Duties{}
	for lease, duties := range t.Duties {
		widened[lease] = t.roster.latest().widen(lease, duties)
	}
	t.Duties = widened
	return widened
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
	guarded := g.writeDeadline(t.deadline(), g.Timing.Deadline)
	return earlier(t.deadline(), guarded)
}
