package claim

import (
	"context"
	"slices"
	"time"
)

// awaitLists closes Listed once every watch has been listed.
func (p *Process) awaitLists(ctx context.Context, watches []*leaseWatch) {
	for _, r := range watches {
		if r.store.Filled(ctx) != nil {
			return
		}
		r.mu.Lock()
		r.listed = time.Now()
		r.mu.Unlock()
	}
	close(p.listed)
}

// Listed closes once the process has read the Leases. Only a list that begins later can spare a new owner its catching up.
func (p *Process) Listed() <-chan struct{} { return p.listed }

// unchangedSince returns a time since which the Lease, or its absence, has been as it is, and no member has left.
// A swap from that Lease proves that the watch hid nothing. The time is zero if the Leases have not been listed.
func (r *leaseWatch) unchangedSince(name string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return latest(r.listed, later(r.departed, r.byName[name].at))
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// latest is later for a first time that is zero while it is unknown.
func latest(known, other time.Time) time.Time {
	if known.IsZero() {
		return known
	}
	return later(known, other)
}

// vacantSince returns what Grant.VacantSince is to be, if the claim is swapped now.
func (h *holder) vacantSince() time.Time {
	if h.granted.Load() {
		// This process's own writes may be more recent than any change to the claim.
		return time.Time{}
	}
	since := h.leases.unchangedSince(claimPrefix + h.Controller)
	if g := h.guards[h.Incumbent]; g != nil && !since.IsZero() {
		g.mu.Lock()
		defer g.mu.Unlock()
		return latest(g.vacantSince, since)
	}
	return since
}

func (g *guard) setVacant(since time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.vacantSince = since
}
