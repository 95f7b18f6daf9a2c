package claim

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// scene is the members and the claims at one moment: a holder that a claim names is missing from the
// members only if it has really gone. It is replaced, never changed.
type scene struct {
	members members
	// claims is by controller.
	claims map[string]*coordinationv1.Lease
	// singletons has the crew of each controller that some member cannot divide. Releases may differ in that.
	singletons map[string][]string
	// missing is by incumbent's Lease, and has each that a member states duties for.
	missing map[string][]Missing
}

func readScene(leases []*coordinationv1.Lease) scene {
	s := scene{members: members{}, claims: map[string]*coordinationv1.Lease{}, singletons: map[string][]string{}}
	for _, lease := range leases {
		if controller, _, ok := ReadClaim(lease); ok {
			s.claims[controller] = lease
		}
		// A join that landed unanswered may have left the identity on a second Lease.
		if m, ok := ReadMember(lease); ok && (!s.members.has(m.Identity) || m.Joined.After(s.members[m.Identity].Joined)) {
			s.members[m.Identity] = m
		}
	}
	for _, m := range s.members {
		for _, controller := range m.Singletons {
			if s.singletons[controller] == nil {
				s.singletons[controller] = s.members.where(func(m Member) bool { return m.serves(controller) })
			}
		}
	}
	s.missing = s.findMissing()
	return s
}

// holders returns the identity that last took each range. A claim that does not exist has one free range.
func (s scene) holders(controller string) []string {
	if s.claims[controller] == nil {
		return []string{""}
	}
	_, holders, _ := ReadClaim(s.claims[controller])
	return holders
}

// soleHolder returns the holder of an undivided claim, or "".
func (s scene) soleHolder(controller string) string {
	if holders := s.holders(controller); len(holders) == 1 {
		return holders[0]
	}
	return ""
}

// turn is what one process does next about one controller, in this order.
type turn struct {
	stop []Range
	// claim is the holders to write, or nil.
	claim []string
	start []Range
}

// turn plans for the process self, which runs some ranges. Unless it is able, it gives up all of them.
func (s scene) turn(controller, self string, able bool, running []Range) (t turn) {
	able = able && s.members.has(self)
	holders, wanted := s.holders(controller), s.assign(controller, self)
	mine := func(r Range) bool { return able && r.Of == len(wanted) && wanted[r.Index] == self }
	kept := func(r Range) bool { return mine(r) && r.Of == len(holders) && holders[r.Index] == self }
	t.stop = slices.DeleteFunc(slices.Clone(running), kept)

	// Ranges of different counts overlap, so the count changes only when no other process holds any.
	other := func(holder string) bool { return holder != self && s.members.has(holder) }
	next, released := slices.Clone(holders), false
	if able && len(next) != len(wanted) && !slices.ContainsFunc(holders, other) {
		next, released = make([]string, len(wanted)), slices.Contains(holders, self)
	}
	for i, holder := range next {
		switch r := (Range{i, len(next)}); {
		case other(holder) || kept(r) && slices.Contains(running, r):
		case mine(r):
			next[i], t.start = self, append(t.start, r)
		case holder == self:
			next[i], released = "", true
		}
	}
	if released || len(t.start) > 0 {
		t.claim = next
	}
	return t
}

// members is by identity.
type members map[string]Member

func (ms members) has(identity string) bool {
	_, ok := ms[identity]
	return ok
}

// where returns the identities of the members that match, sorted.
func (ms members) where(match func(Member) bool) (identities []string) {
	for identity, m := range ms {
		if match(m) {
			identities = append(identities, identity)
		}
	}
	slices.Sort(identities)
	return identities
}
