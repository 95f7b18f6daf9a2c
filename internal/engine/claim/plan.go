package claim

import "slices"

// position is one process's place in the work of one controller.
type position struct {
	controller, self string
	// able says that the process could work now. If not, it gives up every range.
	able    bool
	running []Range
	// passedOver are the members that it gives no range to.
	passedOver []string
}

// plan is what one process does next about one controller, in this order.
type plan struct {
	stop []Range
	// claim is the holders to write, or nil.
	claim []string
	start []Range
	// awaited are the other members that a free range is left to.
	awaited []string
}

func (s snapshot) plan(at position) (p plan) {
	able := at.able && s.members.has(at.self)
	holders := s.holders(at.controller)
	takers := s.takers(at.controller, at.passedOver)
	wanted := s.assign(at.controller, at.self, takers)
	mine := func(r Range) bool { return able && r.Of == len(wanted) && wanted[r.Index] == at.self }
	kept := func(r Range) bool { return mine(r) && r.Of == len(holders) && holders[r.Index] == at.self }
	p.stop = slices.DeleteFunc(slices.Clone(at.running), kept)

	// Ranges of different counts overlap, so the count changes only when no other process holds any.
	other := func(holder string) bool { return holder != at.self && s.members.has(holder) }
	next := slices.Clone(holders)
	released := false
	if able && len(next) != len(wanted) && !slices.ContainsFunc(holders, other) {
		next = make([]string, len(wanted))
		released = slices.Contains(holders, at.self)
	}
	for i, holder := range next {
		r := Range{i, len(next)}
		atWork := kept(r) && slices.Contains(at.running, r)
		if other(holder) || atWork {
			continue
		}
		if mine(r) {
			next[i] = at.self
			p.start = append(p.start, r)
			continue
		}
		if holder == at.self {
			next[i] = ""
			released = true
		}
		if able && len(next) == len(wanted) {
			p.awaited = append(p.awaited, leftTo(wanted[i], takers)...)
		}
	}
	if released || len(p.start) > 0 {
		p.claim = next
	}
	return p
}

// leftTo returns who is to take a free range: the member that it is assigned to, or else whichever taker is first.
func leftTo(assigned string, takers []string) []string {
	if assigned == "" {
		return takers
	}
	return []string{assigned}
}
