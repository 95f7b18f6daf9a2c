package claim

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Incumbent is the leader election Lease of a program that flyball replaces.
type Incumbent struct {
	Namespace, Name string
	Timing          Timing
}

// IncumbentTiming is the default pace of client-go's leader election.
var IncumbentTiming = Timing{Duration: 15 * time.Second, Deadline: 10 * time.Second, Period: 2 * time.Second}

func (in Incumbent) String() string { return in.Namespace + "/" + in.Name }

// guard keeps an incumbent out. One flyball process renews the incumbent's Lease, and all write only while it is fresh.
type guard struct {
	Incumbent
	term   *term
	leases *roster

	// written is the Lease as this process last wrote it, and greeted the members it knew of then.
	written sighting
	greeted members
	// homeless is set while the Lease's namespace is known not to exist.
	homeless bool

	mu      sync.Mutex
	until   time.Time
	fresh   bool
	blocked error
	// vacantSince, unless it is zero, is a time since which the Lease has been free or this process's.
	vacantSince time.Time
}

// prefix marks holders that share this process's claims. A flyball that keeps its claims in another
// namespace is as foreign as the incumbent.
func (g *guard) prefix() string { return "flyball_" + g.term.Namespace + "_" }

func (g *guard) deadline() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.until
}

// obstacle says why the controllers behind this guard have to wait, if it is more than a moment.
func (g *guard) obstacle() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.blocked
}

func (g *guard) set(until time.Time, blocked error) {
	g.mu.Lock()
	fresh := time.Now().Before(until)
	if fresh {
		blocked = nil
	}
	changed := fresh != g.fresh || fmt.Sprint(blocked) != fmt.Sprint(g.blocked)
	g.until, g.fresh, g.blocked = until, fresh, blocked
	g.mu.Unlock()
	if changed {
		g.term.readiness.Notify()
	}
}

func (g *guard) keep(ctx context.Context) {
	if g.leases.store.Filled(ctx) != nil {
		return
	}
	for ctx.Err() == nil {
		renewed, members := g.leases.renewed.Next(), g.term.roster.changed.Next()
		pause := g.step(ctx)
		if left := time.Until(g.deadline()); left > 0 {
			pause = min(pause, left)
		}
		select {
		case <-ctx.Done():
		case <-renewed:
		case <-members:
		case <-time.After(pause):
		}
	}
}

// step follows, takes or renews the Lease, and returns when to look again.
func (g *guard) step(ctx context.Context) time.Duration {
	seen, members := g.leases.look(g.Name), g.term.roster.latest().members
	if g.homeless = g.homeless && seen.lease == nil; g.homeless {
		return signal.Forever
	}
	if seen.lease == nil {
		return g.take(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: g.Namespace, Name: g.Name}}, members)
	}
	if own := g.written.lease; own != nil && kind.Version(own.ResourceVersion) >= kind.Version(seen.lease.ResourceVersion) {
		seen = g.written
	}
	holder := holderOf(seen.lease)
	identity, ours := strings.CutPrefix(holder, g.prefix())
	if holder != "" && identity != g.term.identity {
		g.setVacant(time.Time{})
	}
	switch {
	case ours && identity == g.term.identity:
		// A newcomer may write only after a renewal that follows its joining, so it gets one at once.
		newcomer := len(members.where(func(m Member) bool { return !g.greeted.has(m.Identity) })) > 0
		if left := g.Timing.Period - time.Since(g.written.at); left > 0 && !newcomer {
			return left
		}
	case holder == "" || seen.expiresIn() <= 0 || ours && !members.has(identity):
	case ours:
		// The watch may lag, so freshness counts from an own renewal that the server took before this one.
		sent := g.term.sentBefore(kind.Version(seen.lease.ResourceVersion))
		fresh := min(g.Timing.Deadline, durationOf(seen.lease)*2/3)
		g.set(sent.Add(fresh), nil)
		// Any process may renew it. One that has died can stay a member for longer than the others stay fresh.
		if left := max(fresh/2, g.Timing.Period*3/2) - time.Since(seen.at); left > 0 {
			return min(left, seen.expiresIn())
		}
	default:
		g.set(time.Time{}, fmt.Errorf("waiting for %s, which holds Lease %s; stop that program, or switch this controller off there and name it in --beside-incumbent", holder, g.Incumbent))
		return seen.expiresIn()
	}
	return g.take(ctx, seen.lease, members)
}

func (g *guard) take(ctx context.Context, lease *coordinationv1.Lease, members members) time.Duration {
	holder := holderOf(lease)
	if holder == "" {
		g.setVacant(g.leases.unchangedSince(g.Name))
	}
	lease = heldBy(lease, g.prefix()+g.term.identity, g.Timing.Duration)
	if holder != holderOf(lease) && lease.ResourceVersion != "" {
		lease.Spec.LeaseTransitions = new(ptr.Deref(lease.Spec.LeaseTransitions, 0) + 1)
	}
	sent := time.Now()
	stored, err := g.term.put(ctx, lease)
	switch {
	case err == nil:
		if holder != holderOf(stored) {
			g.term.Log.Info("took the incumbent's lease", "lease", g.String(), "from", holder)
		}
		g.written, g.greeted = sighting{stored, sent}, members
		g.set(sent.Add(g.Timing.Deadline), nil)
		return g.Timing.Period
	case apierrors.IsNotFound(err) && lease.ResourceVersion == "":
		// Without its namespace the incumbent cannot hold the Lease. The watch shows if it ever does.
		g.homeless = true
		g.set(time.Now().Add(signal.Forever), nil)
		return signal.Forever
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err):
		g.written = sighting{}
		g.set(g.deadline(), nil)
	default:
		g.set(g.deadline(), fmt.Errorf("cannot renew Lease %s: %w", g.Incumbent, err))
	}
	return g.Timing.Period / 4
}

// leave frees the Lease if no flyball process is left to take it. It reads the members live and after
// this process has left, so that of two that stop together at least one finds itself the last.
func (g *guard) leave(ctx context.Context) error {
	source := kind.Lease.Only(kind.Scope{Namespace: g.term.Namespace}).Source()
	page, err := wire.ReadPage(ctx, g.term.Conn.Collection(http.MethodGet, source, metav1.ListOptions{}), source)
	if err != nil {
		return err
	}
	for _, obj := range page.Items {
		if m, ok := ReadMember(obj.(*coordinationv1.Lease)); ok && slices.Contains(m.Guards, g.String()) {
			return nil
		}
	}
	return g.term.release(ctx, g.Namespace, g.Name, func(holder string) bool { return strings.HasPrefix(holder, g.prefix()) })
}
