package claim

import (
	"slices"
	"time"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

// move is what a process does next about an incumbent's Lease.
type move string

const (
	// moveWait runs none of the controllers behind the Lease.
	moveWait move = "wait"
	// moveKeep takes the Lease, renews it, or follows the member that does.
	moveKeep move = "keep"
	// moveOpen names flyball in the Lease, and moveUse works under one that is open.
	moveOpen move = "open"
	moveUse  move = "use"
	// moveClose asks every member to stop, and moveOffer frees the Lease once they have.
	moveClose move = "close"
	moveOffer move = "offer"
)

// FillPatience is how long a controller whose caches are filling counts as about to run.
const FillPatience = time.Minute

// offerRest is the least time between two offers, since each stops every controller for a probation.
const offerRest = 15 * time.Minute

// situation is all that decides a move.
type situation struct {
	timing   Timing
	standing Standing
	// age is how long this process has seen the Lease unchanged, and duration is what the Lease says it lasts.
	age, duration time.Duration
	// contested says that an incumbent may be standing by for an unused Lease.
	contested bool
	// complete says that no controller is missing, and starting that one of them is not ready for work all the same.
	complete, starting bool
	// lostFor is how long flyball has fallen short of what it took this Lease for, or 0.
	lostFor time.Duration
	// justOffered says that nobody took the Lease when it was offered, less than offerRest ago.
	justOffered bool
	// stopped says that every member has stopped for this closing Lease.
	stopped bool
}

// decide returns the move, and how long it holds if nothing changes.
func (s situation) decide() (move, time.Duration) {
	if s.standing == Foreign && s.age < s.duration {
		return moveWait, s.duration - s.age
	}
	switch s.standing {
	case Unused, Foreign, Vacated:
		if s.complete {
			return moveKeep, signal.Forever
		}
	case Kept:
		return s.untilGraceEnds(moveKeep, moveOpen)
	case Open:
		// A process that keeps crashing as it starts must not renew the Lease each time.
		if s.complete && !s.starting {
			return moveKeep, signal.Forever
		}
		return s.untilGraceEnds(moveUse, moveUse)
	case Closing:
		// A member that has not answered is past its deadline by the time that the Lease expires.
		if s.stopped || s.age >= s.duration {
			return moveOffer, signal.Forever
		}
		return moveWait, s.duration - s.age
	}
	if left := s.probation() - s.age; left > 0 {
		return moveWait, left
	}
	return moveOpen, signal.Forever
}

// untilGraceEnds lets a process restart, or a replica take over, without the Lease being given up.
// resting is the move that leaves the Lease takeable while it is too soon for another offer.
func (s situation) untilGraceEnds(carryOn, resting move) (move, time.Duration) {
	grace := s.timing.Deadline
	if s.complete {
		grace += FillPatience
	}
	switch {
	case s.lostFor == 0:
		return carryOn, signal.Forever
	case s.lostFor < grace:
		return carryOn, grace - s.lostFor
	case s.justOffered:
		return resting, signal.Forever
	}
	return moveClose, signal.Forever
}

// probation is how long a Lease that flyball does not hold must stay unchanged to show that no incumbent wants it.
func (s situation) probation() time.Duration {
	// client-go's standby reads the Lease at least every 2.2 periods.
	standby := 3 * s.timing.Period
	// An incumbent that restarts is given one lease to come up, and then waits for the Lease to expire on its own clock.
	restart := max(s.duration, s.timing.Duration)
	switch {
	case s.standing == Foreign:
		return s.duration + restart + standby
	case s.standing == Vacated:
		return restart + standby
	case s.standing == Offered || s.contested:
		return standby
	}
	return 0
}

// loss times the lack of controllers that flyball ran during one tenure of a Lease.
type loss struct {
	// tenure is the version of an open Lease, and empty for a kept one.
	tenure string
	// neverRun are the controllers that have been missing throughout an open Lease's tenure.
	neverRun []string
	since    time.Time
}

// observe takes in what is lacking now, and returns for how long something has been lost, or 0.
func (l *loss) observe(standing Standing, version string, missing []string, now time.Time) time.Duration {
	switch {
	case standing != Kept && standing != Open:
		*l = loss{}
		return 0
	case standing == Kept && l.tenure != "":
		*l = loss{}
	case standing == Open && l.tenure != version:
		*l = loss{tenure: version, neverRun: slices.Clone(missing)}
	}
	l.neverRun = slices.DeleteFunc(l.neverRun, func(name string) bool { return !slices.Contains(missing, name) })
	if len(missing) == len(l.neverRun) {
		l.since = time.Time{}
		return 0
	}
	if l.since.IsZero() {
		l.since = now
	}
	return max(now.Sub(l.since), time.Nanosecond)
}
