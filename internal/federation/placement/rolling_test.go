package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSplit(t *testing.T) {
	// old is a member with so many available pods, all to be replaced.
	old := func(name string, replicas int64, changes ...func(*Rolling)) Rolling {
		m := Rolling{Name: name, Replicas: replicas, Available: replicas, Pods: replicas, Outdated: true}
		for _, change := range changes {
			change(&m)
		}
		return m
	}
	holding := func(surge, unavailable int64) func(*Rolling) {
		return func(m *Rolling) { m.Held = Turn{surge, unavailable} }
	}
	available := func(n int64) func(*Rolling) { return func(m *Rolling) { m.Available = n } }
	limited := func(surge, unavailable int64) func(*Rolling) {
		return func(m *Rolling) { m.Limit = Turn{surge, unavailable} }
	}
	fixed := func(m *Rolling) { m.Outdated = false }
	broken := func(m *Rolling) { m.Broken = true }
	recreates := func(m *Rolling) { m.Recreates = true }
	surging := func(m *Rolling) { m.Unready, m.Pods = 1, m.Pods+1 }
	shrinking := func(pods, unready int64) func(*Rolling) {
		return func(m *Rolling) { m.Shrinking, m.Pods, m.Unready = true, pods, unready }
	}
	for name, tc := range map[string]struct {
		budget  Turn
		members []Rolling
		want    []Turn
	}{
		"a large budget goes by replicas":    {Turn{4, 8}, []Rolling{old("a", 12), old("b", 4)}, []Turn{{3, 6}, {1, 2}}},
		"as many start as can":               {Turn{1, 1}, []Rolling{old("a", 1), old("b", 1), old("c", 1)}, []Turn{{1, 0}, {0, 1}, {}}},
		"a member keeps its turn":            {Turn{0, 1}, []Rolling{old("a", 2), old("b", 2, holding(0, 1))}, []Turn{{}, {0, 1}}},
		"a finished member's turn passes on": {Turn{1, 1}, []Rolling{old("a", 2, holding(1, 0)), old("b", 2, fixed)}, []Turn{{1, 1}}},
		"a small gain is not worth a write":  {Turn{3, 0}, []Rolling{old("a", 9, holding(2, 0)), old("b", 2, fixed)}, []Turn{{2, 0}}},
		"an unseen member keeps what it had": {Turn{1, 0}, []Rolling{old("a", 2), old("b", 2, fixed, holding(1, 0), available(0))}, []Turn{{}}},
		"an unseen member counts as down":    {Turn{1, 1}, []Rolling{old("a", 2, holding(1, 1)), old("b", 2, fixed, available(0))}, []Turn{{1, 0}}},
		"extra pods use up the surge":        {Turn{1, 0}, []Rolling{old("a", 2), old("b", 2, fixed, surging)}, []Turn{{}}},
		"a finished member that fails stops the rest": {
			Turn{0, 1}, []Rolling{old("a", 3, holding(0, 1), available(2)), old("b", 2, fixed, available(1))}, []Turn{{}},
		},
		"a member with a pod down goes first": {Turn{0, 1}, []Rolling{old("a", 2), old("b", 2, available(1))}, []Turn{{}, {0, 1}}},
		"what is taken is not given at once": {
			Turn{0, 1}, []Rolling{old("a", 2, holding(0, 1)), old("b", 2, available(1), broken)}, []Turn{{}, {}},
		},
		"with all pods down one member begins": {
			Turn{0, 1}, []Rolling{old("a", 2, available(0), broken), old("b", 2, available(0), broken)}, []Turn{{0, 1}, {}},
		},
		"a smaller surge is taken from the member that shrinks": {
			Turn{1, 0}, []Rolling{old("a", 2, holding(1, 0), shrinking(5, 1)), old("b", 2, holding(1, 0), surging)}, []Turn{{}, {1, 0}},
		},
		"a member is not cut so far that it loses available pods": {
			Turn{1, 0}, []Rolling{old("a", 1, holding(1, 0), shrinking(6, 3)), old("b", 2, holding(1, 0), surging)}, []Turn{{1, 0}, {1, 0}},
		},
		"nor paused, if it would": {
			Turn{1, 0}, []Rolling{old("a", 2, holding(1, 0), surging), old("b", 2, holding(1, 0), surging)}, []Turn{{1, 0}, {1, 0}},
		},
		"an override narrows a member's part":   {Turn{2, 2}, []Rolling{old("a", 4, limited(0, 9)), old("b", 4)}, []Turn{{0, 1}, {1, 1}}},
		"an override that leaves none is moot":  {Turn{1, 0}, []Rolling{old("a", 4, limited(0, 1)), old("b", 4, fixed)}, []Turn{{1, 0}}},
		"a member that recreates waits":         {Turn{0, 1}, []Rolling{old("a", 2, recreates), old("b", 2)}, []Turn{{}, {0, 1}}},
		"a member that recreates goes last":     {Turn{0, 1}, []Rolling{old("a", 2, recreates), old("b", 2, fixed)}, []Turn{{0, 2}}},
		"a member that recreates goes, if fits": {Turn{1, 2}, []Rolling{old("a", 2, recreates), old("b", 2)}, []Turn{{0, 2}, {1, 0}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := Rollout{Budget: tc.budget, Members: tc.members}
			want := map[string]Turn{}
			for i, m := range tc.members {
				r.Replicas += m.Replicas
				if m.Outdated {
					want[m.Name] = tc.want[i]
				}
			}
			if diff := cmp.Diff(want, r.Split()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// rollingMember models a member's Deployment controller, the writes to it, and a watch that lags.
type rollingMember struct {
	replicas int64
	state    rollingState
	// shown is what the watch has, sent the last write, and recorded the turn in the record.
	shown    rollingState
	sent     rollingSpec
	recorded Turn
}

type rollingSpec struct {
	generation, template int
	turn                 Turn
}

type rollingState struct {
	rollingSpec
	oldUp, oldDown, newUp, newDown int64
}

func (s rollingState) up() int64   { return s.oldUp + s.newUp }
func (s rollingState) pods() int64 { return s.up() + s.oldDown + s.newDown }

// step makes or deletes at most one pod, as the turn allows.
func (m *rollingMember) step() {
	s := &m.state
	mayDelete := s.pods()-s.newDown > m.replicas-s.turn.Unavailable
	switch {
	case s.turn.IsZero():
		// A paused Deployment is still brought to its replicas.
		if s.pods() < m.replicas {
			s.newDown++
		}
	case s.pods() < m.replicas+s.turn.Surge && s.newUp+s.newDown < m.replicas:
		s.newDown++
	case mayDelete && s.oldDown > 0:
		s.oldDown--
	case mayDelete && s.oldUp > 0:
		s.oldUp--
	}
}

func (m *rollingMember) receive() {
	if s := m.state; s.template != m.sent.template {
		m.state = rollingState{oldUp: s.up(), oldDown: s.oldDown + s.newDown}
	}
	m.state.rollingSpec = m.sent
}

func (m *rollingMember) asSeen(name string, template int) Rolling {
	s := m.shown
	r := Rolling{Name: name, Replicas: m.replicas, Available: min(s.up(), m.replicas), Pods: s.pods()}
	old := s.oldUp + s.oldDown
	if old > 0 {
		r.Held = s.turn
	}
	if old > 0 && old < s.pods() {
		r.Unready = s.pods() - s.up()
	}
	if s.template != template {
		old = s.pods()
	}
	r.Outdated = old > 0 || s.template != template
	r.Broken = old > s.up()
	if s.generation != m.sent.generation {
		r.Held = r.Held.Max(m.recorded)
		r.Outdated = true
	}
	return r
}

// A bad template, then a good one, with writes and watches delayed at random.
func TestARolloutKeepsToItsBudgetAndEnds(t *testing.T) {
	const bad, good = 1, 2
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		members := make([]rollingMember, 2+random.IntN(4))
		someDown := random.IntN(3) == 0
		var total, startedUp int64
		for i := range members {
			m := &members[i]
			m.replicas = 1 + random.Int64N(5)
			m.state.oldUp = m.replicas
			if someDown {
				m.state.oldUp = random.Int64N(m.replicas + 1)
			}
			m.state.newUp, m.state.newDown, m.state.oldUp = m.state.oldUp, m.replicas-m.state.oldUp, 0
			m.shown = m.state
			total += m.replicas
			startedUp += m.state.up()
		}
		budget := Turn{random.Int64N(3), random.Int64N(4)}
		if budget.IsZero() {
			budget.Unavailable = 1
		}
		template, mendedAt := bad, random.IntN(300)
		done := false
		for step := 0; !done; step++ {
			if step > 20000 {
				t.Fatalf("seed %d: the rollout with %v does not end: %+v", seed, budget, members)
			}
			if step == mendedAt {
				template = good
			}
			switch m := &members[random.IntN(len(members))]; random.IntN(6) {
			case 0:
				r := Rollout{Replicas: total, Budget: budget}
				for i := range members {
					r.Members = append(r.Members, members[i].asSeen(fmt.Sprint(i), template))
				}
				turns := r.Split()
				for i, seen := range r.Members {
					m := &members[i]
					turn, outdated := turns[seen.Name]
					m.recorded = turn.Max(seen.Held)
					if outdated && (m.sent.turn != turn || m.sent.template != template) {
						m.sent = rollingSpec{m.sent.generation + 1, template, turn}
					}
				}
			case 1:
				m.receive()
			case 2:
				m.shown = m.state
			case 3:
				if m.state.template == good && m.state.newDown > 0 {
					m.state.newDown--
					m.state.newUp++
				}
			default:
				m.step()
			}
			var up, pods int64
			done = true
			for _, m := range members {
				up += m.state.up()
				pods += m.state.pods()
				done = done && m.state.template == good && m.state.newUp == m.replicas && m.state.pods() == m.replicas
			}
			if up < min(total-budget.Unavailable, startedUp) || pods > total+budget.Surge {
				t.Fatalf("seed %d, step %d: %d available and %d pods of %d with %v: %+v", seed, step, up, pods, total, budget, members)
			}
		}
	}
}
