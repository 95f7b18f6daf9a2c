package propagation

import (
	"strings"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// takeTurns decides which members of a divided Deployment may replace pods now, and how many. It puts that in their
// copies, and in the record the most that each may be using.
func (s *hubSync) takeTurns(next plan, copies map[string]*kinds.Object) {
	if s.obj.GetKind() != "Deployment" || !next.divided || kinds.Recreates(s.obj) || len(next.record.Members) < 2 {
		return
	}
	rollout := placement.Rollout{Replicas: kinds.Int(s.obj, "spec", "replicas")}
	if next.total > 0 {
		rollout.Replicas = next.total
	}
	rollout.Budget = kinds.RollingBudget(s.obj, rollout.Replicas)
	starting := false
	for name, e := range next.record.Members {
		m := s.rolling(name, e, copies[name])
		// What a member's own autoscaler has added or taken away is as good as asked for.
		rollout.Replicas += m.Replicas - (e.Replicas + e.Surplus)
		rollout.Members = append(rollout.Members, m)
		starting = starting || s.observed[name].startingUntil.After(s.now)
	}
	turns := rollout.Split()
	for _, m := range rollout.Members {
		turn, outdated := turns[m.Name]
		if outdated && starting {
			turn = m.Held // The member whose watch is starting only seems to have no pods.
		}
		have := s.observed[m.Name].copy
		if outdated && m.Unready > 0 && !m.Shrinking && have != nil && !s.showsCut(have) {
			// The member may have yet to be cut to its last write, whose surge protects its available pods.
			turn.Surge = max(turn.Surge, turnInForce(have).Surge)
		}
		e := next.record.Members[m.Name]
		e.Turn = turn.Max(m.Held)
		e.Waits = outdated && turn.IsZero()
		if s.observed[m.Name].err != nil && !e.Lost {
			e.Waits = s.oldRecord.Members[m.Name].Waits
		}
		next.record.Members[m.Name] = e
		if want := copies[m.Name]; want != nil {
			s.giveTurn(m.Name, want, turn, outdated)
		}
	}
}

// showsCut reports whether a member's status answers its last write, and no longer counts pods that this has taken away.
func (s *hubSync) showsCut(have *kinds.Object) bool {
	pods := s.kind.Pods(have)
	return pods.Observed && pods.Present <= pods.Wanted+turnInForce(have).Surge
}

// giveTurn puts the turn in an outdated member's copy. Any other keeps its last one until it is next edited, which saves a write.
func (s *hubSync) giveTurn(member string, want *kinds.Object, turn placement.Turn, outdated bool) {
	have := s.observed[member].copy
	switch {
	case outdated:
		kinds.SetTurn(want, turn)
	case have != nil && kinds.SpecDigest(have) == kinds.SpecDigest(want):
		if last, _ := kinds.TurnOf(have); !last.IsZero() {
			kinds.SetTurn(want, last)
		}
	}
	if have != nil && digestOf(have) == digestOf(want) && s.deliveries.get(s.key, member).asksForOther(have) {
		s.wakeAfter(batchDelay) // This sync calls that write off, so only the next can count on it.
	}
}

// rolling returns a member's part in a rollout. want is nil if its copy is not written to.
func (s *hubSync) rolling(member string, e placement.Entry, want *kinds.Object) placement.Rolling {
	seen, d, old := s.observed[member], s.deliveries.get(s.key, member), s.oldRecord.Members[member]
	m := placement.Rolling{Name: member, Replicas: e.Replicas + e.Surplus}
	have := seen.copy
	if have == nil && seen.err == nil {
		have = d.adoptable.obj
	}
	if have == nil {
		if seen.err != nil && !e.Lost {
			m.Held = old.Turn
		}
		return m
	}
	pods := s.kind.Pods(have)
	if _, scaled := s.ownScaled(member); scaled {
		m.Replicas = pods.Wanted
	}
	m.Pods = pods.Present
	m.Available = min(pods.Available, d.replicasLeft(have))
	if kinds.OldPods(have) > 0 {
		m.Held = turnInForce(have)
	}
	// A member may use its surge at any moment, and its status shows that only later.
	asked := max(pods.Present, pods.Wanted+m.Held.Surge)
	if old := kinds.OldPods(have); old > 0 && (old < asked || m.Held.Surge > 0) {
		m.Pods = asked
		m.Unready = asked - pods.Available
	}
	m.Shrinking = m.Replicas < pods.Wanted
	// A turn is given back only by a status that answers the last write.
	answered := pods.Observed && d.shows(have)
	if !answered {
		m.Held = m.Held.Max(old.Turn)
	}
	if e.Stays == placement.AwaitsReplacement {
		// All of its pods are extra, and its replacement may need a turn to become available.
		m.Held.Surge, m.Pods = 0, 0
	}
	if want == nil || m.Replicas == 0 {
		return m
	}
	oldPods := kinds.OldPods(have)
	changes := d.changesTemplate(have, want)
	if changes {
		oldPods = max(pods.Present, pods.Wanted)
	}
	underway := !answered && (old.Waits || !old.Turn.IsZero())
	m.Outdated = oldPods > 0 || underway
	m.Broken = oldPods > pods.Available
	m.Recreates = kinds.Recreates(want)
	if !kinds.SameInSpec(want, s.obj, "strategy") {
		m.Limit = kinds.RollingBudget(want, m.Replicas)
	}
	return m
}

// turnInForce returns what a member's Deployment may use while it has old pods.
func turnInForce(have *kinds.Object) placement.Turn {
	if turn, given := kinds.TurnOf(have); given {
		return turn
	}
	return kinds.RollingBudget(have, kinds.Int(have, "spec", "replicas"))
}

// shows reports whether a copy from the watch has every write that has been sent, or may be at any moment.
func (d delivery) shows(have *kinds.Object) bool {
	return !d.writing && !d.lags(have) && !d.asksForOther(have)
}

func (d delivery) lags(have *kinds.Object) bool {
	return d.written.uid == have.GetUID() && have.GetGeneration() < d.written.generation
}

func (d delivery) asksForOther(have *kinds.Object) bool {
	return d.desired != nil && d.desired.copy != nil && digestOf(d.desired.copy) != digestOf(have)
}

// changesTemplate reports whether writing want may replace the pods of have.
func (d delivery) changesTemplate(have, want *kinds.Object) bool {
	if kinds.SpecDigest(have) != kinds.SpecDigest(want) {
		// What only the member's template has may be its own, or dropped on the hub.
		return !kinds.SameInSpec(have, want, "template")
	}
	// What differed right after the last write is the member's admission at work. Anything else is drift, to be undone.
	known := d.accepted.fingerprint != "" && !d.writing && !d.lags(have)
	return known && !kinds.SpecContains(have, want, "template") && !strings.HasPrefix(d.accepted.fingerprint, kinds.Fingerprint(have))
}

// keepTurns carries the turns over to a plan that leaves the copies' strategies as they are.
func (s *hubSync) keepTurns(next plan) {
	for name, e := range next.record.Members {
		old := s.oldRecord.Members[name]
		e.Turn, e.Waits = old.Turn, old.Waits
		next.record.Members[name] = e
	}
}
