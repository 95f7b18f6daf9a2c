package claim

import (
	"maps"
	"slices"
	"time"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// takeUpPatience is how long a free range waits for the member that it falls to, while writes are quick.
const takeUpPatience = 5 * time.Second

// passOverFor is how long a member that left a range free is passed over. Trying it again costs another wait.
var passOverFor = backoff.Doubling{First: time.Minute, Last: time.Hour}

// idleMembers finds the members that say they are ready for one controller and do not take up their ranges.
// The zero value is ready for use.
type idleMembers struct{ byIdentity map[string]*idleMember }

type idleMember struct {
	// awaitedSince is since when a free range has fallen to the member, or zero.
	awaitedSince time.Time
	// The member is passed over until then, and has been so many times.
	until time.Time
	times int
}

// passedOver returns the members that are to be given no range at present.
func (im *idleMembers) passedOver(now time.Time) (identities []string) {
	for identity, m := range im.byIdentity {
		if now.Before(m.until) {
			identities = append(identities, identity)
		}
	}
	return identities
}

// observe takes in which members a free range now falls to. It returns those that it passes over from now on,
// and how long passedOver holds if nothing changes.
func (im *idleMembers) observe(awaited []string, all members, patience time.Duration, now time.Time) (late []string, next time.Duration) {
	if im.byIdentity == nil {
		im.byIdentity = map[string]*idleMember{}
	}
	maps.DeleteFunc(im.byIdentity, func(identity string, _ *idleMember) bool { return !all.has(identity) })
	for _, identity := range awaited {
		if im.byIdentity[identity] == nil {
			im.byIdentity[identity] = &idleMember{}
		}
	}
	next = signal.Forever
	for identity, m := range im.byIdentity {
		switch {
		case !slices.Contains(awaited, identity):
			m.awaitedSince = time.Time{}
			if now.Before(m.until) {
				next = min(next, m.until.Sub(now))
			}
		case m.awaitedSince.IsZero():
			m.awaitedSince = now
			next = min(next, patience)
		case now.Sub(m.awaitedSince) < patience:
			next = min(next, patience-now.Sub(m.awaitedSince))
		default:
			m.awaitedSince = time.Time{}
			m.times++
			m.until = now.Add(passOverFor.After(m.times))
			late, next = append(late, identity), 0
		}
	}
	return late, next
}
