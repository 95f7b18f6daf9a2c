package claim

import (
	"fmt"
	"sync"
	"time"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

// proofLife is how old a read of an open Lease may be for a write to rely on it.
const proofLife = 200 * time.Millisecond

// access is what a guard allows the controllers behind it.
type access struct {
	// until is the time past which they may not run.
	until time.Time
	// open says that the Lease may be taken at any moment, so that each write needs a proof.
	open bool
	// closing is the version of the closing Lease for which they are to stop.
	closing string
	// blocked says why they have to wait, if it is more than a moment.
	blocked error
}

// permit carries a guard's verdict to the controllers behind it, and their needs back.
type permit struct {
	// readiness is the process's.
	readiness *signal.Change
	// asked tells the guard that a proof is wanted, and answered tells writers of a proof or a new verdict.
	asked, answered signal.Change

	mu sync.Mutex
	access
	// fresh is whether the access had yet to run out when the controllers last heard of it.
	fresh bool
	// expiry tells them when it does, since the guard may then be waiting for an answer.
	expiry *time.Timer
	// proven is when the last request was sent that showed the open Lease as this process knows it.
	proven time.Time
	// wanted is when a writer last asked for a newer proof.
	wanted time.Time
	// instances counts the controllers' instances that have not ended.
	instances int
	// vacantSince, unless it is zero, is a time since which the Lease has been free or this process's.
	vacantSince time.Time
}

func (p *permit) current() access {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.access
}

func (p *permit) set(a access) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.publish(a)
}

// publish needs the lock.
func (p *permit) publish(a access) {
	left := time.Until(a.until)
	fresh := left > 0
	if p.expiry != nil {
		p.expiry.Stop()
	}
	if fresh {
		a.blocked = nil
	}
	if fresh && left < signal.Forever/2 {
		p.expiry = time.AfterFunc(left, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.publish(p.access)
		})
	}
	if fresh != p.fresh || a.closing != p.closing || fmt.Sprint(a.blocked) != fmt.Sprint(p.blocked) {
		p.readiness.Notify()
	}
	p.access = a
	p.fresh = fresh
	p.answered.Notify()
}

// writeDeadline returns the time past which a write that begins now must not land. Under an open Lease it
// first waits for a proof, until giveUp at most, and the write then has the given span from that proof.
func (p *permit) writeDeadline(giveUp time.Time, span time.Duration) time.Time {
	began := time.Now()
	for {
		answered := p.answered.Next()
		p.mu.Lock()
		a, proven := p.access, p.proven
		// Asking ahead of need spares a busy process the wait.
		ask := a.open && began.Sub(proven) > proofLife/2
		if ask {
			p.wanted = later(p.wanted, began)
		}
		p.mu.Unlock()
		if ask {
			p.asked.Notify()
		}
		if !a.open {
			return a.until
		}
		if began.Sub(proven) <= proofLife {
			return proven.Add(span)
		}
		select {
		case <-answered:
		case <-time.After(time.Until(giveUp)):
			return time.Time{}
		}
	}
}

func (p *permit) proofWanted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open && p.wanted.Sub(p.proven) > proofLife/2
}

func (p *permit) prove(sent time.Time) {
	p.mu.Lock()
	p.proven = sent
	p.mu.Unlock()
	p.answered.Notify()
}

// countInstance notes an instance of a controller until the returned function is called.
func (p *permit) countInstance() (end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.instances++
	return func() {
		p.mu.Lock()
		p.instances--
		drained := p.instances == 0 && p.closing != ""
		p.mu.Unlock()
		if drained {
			p.readiness.Notify()
		}
	}
}

// stoppedFor returns the version of the closing Lease once no write is in flight, and otherwise "".
// An instance that starts later cannot write.
func (p *permit) stoppedFor() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.instances > 0 {
		return ""
	}
	return p.closing
}
