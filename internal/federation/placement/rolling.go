package placement

import (
	"cmp"
	"slices"
)

// Turn is a part of a rolling update's maxSurge and maxUnavailable. A member whose turn is zero waits.
type Turn struct {
	Surge       int64 `json:"surge,omitempty"`
	Unavailable int64 `json:"unavailable,omitempty"`
}

// IsZero reports whether the turn allows nothing.
func (t Turn) IsZero() bool { return t == Turn{} }

// InRange reports whether a Deployment could have the turn.
func (t Turn) InRange() bool { return inRange(t.Surge, t.Unavailable) }

// Max returns the turn that covers both.
func (t Turn) Max(other Turn) Turn {
	return Turn{max(t.Surge, other.Surge), max(t.Unavailable, other.Unavailable)}
}

// Min returns the turn that both cover.
func (t Turn) Min(other Turn) Turn {
	return Turn{min(t.Surge, other.Surge), min(t.Unavailable, other.Unavailable)}
}

// Rolling is what Split knows of one member.
type Rolling struct {
	Name string
	// Replicas is what the member is to run. Available counts only pods that it is known to have and to keep.
	Replicas, Available, Pods int64
	// Held is the most that the member may be using, whatever it has been told since.
	Held Turn
	// Outdated means that the member has pods to replace, and can be given another turn. The rest matters only then.
	Outdated bool
	// Limit is the most that an override lets the member have, or zero.
	Limit Turn
	// Recreates means that the member replaces all of its pods at once.
	Recreates bool
	// Broken means that some of the pods to be replaced are known to be unavailable.
	Broken bool
	// Unready counts the pods that are not available, while the member has pods of several templates.
	Unready int64
	// Shrinking means that the member is about to be scaled down.
	Shrinking bool
}

func (m Rolling) surging() bool { return m.Held.Surge > 0 && m.Pods > m.Replicas }

// safeSurge returns the least surge with which the member keeps the available pods that the turn asks for. A Deployment
// that is scaled down or paused is cut to its replicas and surge, from all templates in proportion, to the nearest pod.
func (m Rolling) safeSurge(turn Turn) int64 {
	available := m.Pods - m.Unready
	keep := min(available, m.Replicas-turn.Unavailable)
	cut := m.Shrinking || turn.IsZero()
	if !cut || m.Unready == 0 || keep <= 0 {
		return 0
	}
	size := min(m.Pods, (2*keep-1)*m.Pods/(2*available)+1)
	return max(0, size-m.Replicas)
}

func (m Rolling) lacking() int64 { return max(0, m.Replicas-m.Available) }

// Rollout is a rolling update over all members.
type Rollout struct {
	Replicas int64
	Budget   Turn
	Members  []Rolling
}

// Split returns the turn of each outdated member. A member's controller keeps to its turn, so the members together
// keep to the budget. Split takes away at once, but gives only what no other member holds.
func (r Rollout) Split() map[string]Turn {
	s := split{Rollout: r, turns: map[string]Turn{}}
	for _, m := range r.Members {
		if m.Outdated {
			s.outdated = append(s.outdated, m)
		}
	}
	slices.SortFunc(s.outdated, func(a, b Rolling) int {
		return cmp.Or(
			trueFirst(a.surging() && !a.Shrinking, b.surging() && !b.Shrinking), trueFirst(a.surging(), b.surging()),
			trueFirst(a.Broken, b.Broken), cmp.Compare(a.Name, b.Name),
		)
	})
	s.keep()
	s.start()
	s.widen()
	s.unblock()
	s.protect()
	return s.turns
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// split is a Split under way.
type split struct {
	Rollout
	// outdated are in the order in which they are served.
	outdated []Rolling
	turns    map[string]Turn
}

// limit returns the most that the member can use. An override that leaves it nothing of the budget is ignored.
func (s split) limit(m Rolling) Turn {
	limit := s.Budget.Min(Turn{m.Replicas, m.Replicas})
	return cmp.Or(limit.Min(m.Limit), limit)
}

// room returns the most that the member can have, given what each other one takes. Pods that are unavailable for any
// reason use up maxUnavailable.
func (s split) room(m Rolling, taken func(Rolling) Turn) Turn {
	room := s.Budget
	spare := m.Replicas - (s.Replicas - s.Budget.Unavailable)
	for _, other := range s.Members {
		if other.Name == m.Name {
			continue
		}
		t := taken(other)
		room.Surge -= t.Surge
		room.Unavailable -= t.Unavailable
		spare += max(0, min(other.Available, other.Replicas-t.Unavailable))
	}
	room.Unavailable = min(room.Unavailable, spare)
	return room.Max(Turn{}).Min(s.limit(m))
}

// kept is what a member takes once it has followed the turns so far.
func (s split) kept(m Rolling) Turn {
	if m.Outdated {
		return s.turns[m.Name]
	}
	return m.Held
}

// inUse is what a member takes until then.
func (s split) inUse(m Rolling) Turn {
	return s.turns[m.Name].Max(m.Held).Max(Turn{Surge: m.Pods - m.Replicas})
}

// keep leaves each member what it holds, as far as the budget still goes.
func (s split) keep() {
	for _, m := range s.outdated {
		if m.Recreates && m.Held.Unavailable > 0 {
			s.turns[m.Name] = Turn{Unavailable: m.Replicas}
		}
	}
	for _, m := range s.outdated {
		if m.Recreates {
			s.turns[m.Name] = s.kept(m)
			continue
		}
		s.turns[m.Name] = m.Held.Min(s.room(m, s.kept))
	}
}

// start gives as many members as it can the least with which they advance.
func (s split) start() {
	for _, m := range s.outdated {
		switch room := s.room(m, s.inUse); {
		case !s.turns[m.Name].IsZero():
		case m.Recreates:
			if room.Unavailable == m.Replicas {
				s.turns[m.Name] = Turn{Unavailable: m.Replicas}
			}
		case room.Surge > 0:
			s.turns[m.Name] = Turn{Surge: 1}
		case room.Unavailable > 0:
			s.turns[m.Name] = Turn{Unavailable: 1}
		}
	}
}

// widen shares out the rest by replicas. A change costs writes, so a member's part grows only if it doubles.
func (s split) widen() {
	var weights []int64
	for _, m := range s.outdated {
		weights = append(weights, m.Replicas)
	}
	surge, unavailable := apportion(s.Budget.Surge, weights), apportion(s.Budget.Unavailable, weights)
	for i, m := range s.outdated {
		if m.Recreates {
			continue
		}
		turn := s.turns[m.Name]
		wider := Turn{max(1, surge[i]), max(1, unavailable[i])}.Min(s.room(m, s.inUse))
		if wider.Surge >= 2*turn.Surge {
			turn.Surge = wider.Surge
		}
		if wider.Unavailable >= 2*turn.Unavailable {
			turn.Unavailable = wider.Unavailable
		}
		s.turns[m.Name] = turn
	}
}

// unblock lets one member go on when all would wait for something that only the rollout can bring about. That is a
// member with unavailable pods, which it replaces first, or one that recreates more pods than the budget has.
func (s split) unblock() {
	// spare is what there would be if the outdated members had all of their pods.
	spare := s.Budget.Unavailable - s.Replicas
	for _, m := range s.Members {
		switch {
		case !s.turns[m.Name].IsZero():
			return
		case m.Outdated:
			spare += m.Replicas
		default:
			spare += max(0, min(m.Available, m.Replicas-m.Held.Unavailable))
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(s.outdated), func(m Rolling) bool {
		if m.Recreates {
			return spare < min(m.Replicas, s.Budget.Unavailable)
		}
		return m.lacking() == 0 || spare < 1 || s.Budget.Unavailable == 0
	})
	if len(candidates) == 0 {
		return
	}
	next := slices.MinFunc(candidates, func(a, b Rolling) int {
		return cmp.Or(trueFirst(a.Broken, b.Broken), trueFirst(!a.Held.IsZero(), !b.Held.IsZero()), trueFirst(a.lacking() > 0, b.lacking() > 0))
	})
	if slices.ContainsFunc(s.outdated, func(m Rolling) bool { return m.Name != next.Name && m.Held.Unavailable > 0 }) {
		return
	}
	s.turns[next.Name] = Turn{Unavailable: 1}
	if next.Recreates {
		s.turns[next.Name] = Turn{Unavailable: next.Replicas}
	}
}

// protect leaves a member extra pods that it has already, if it could not lose them without losing available ones.
func (s split) protect() {
	for _, m := range s.outdated {
		if !m.Recreates {
			turn := s.turns[m.Name]
			s.turns[m.Name] = turn.Max(Turn{Surge: m.safeSurge(turn)})
		}
	}
}
