package claim

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// snapshot is the members and the claims at one moment: a holder that a claim names is missing from the
// members only if it has really gone. It is replaced, never changed.
type snapshot struct {
	members members
	// claims is by controller.
	claims map[string]*coordinationv1.Lease
	// singletons has, for each controller that some member cannot divide, the members that share it out.
	singletons map[string][]string
	// missing is by incumbent's Lease, and has each that a member states duties for.
	missing map[string][]Missing
}

// readSnapshot reads the Leases. The process Leases named in unheeded hold their claims, and have no other say.
func readSnapshot(leases []*coordinationv1.Lease, unheeded sets.Set[string]) snapshot {
	s := snapshot{members: members{}, claims: map[string]*coordinationv1.Lease{}, singletons: map[string][]string{}}
	for _, lease := range leases {
		if controller, _, ok := ReadClaim(lease); ok {
			s.claims[controller] = lease
		}
		m, ok := ReadMember(lease)
		if !ok {
			continue
		}
		if unheeded.Has(lease.Name) {
			m = Member{Identity: m.Identity}
		}
		// A join that landed unanswered may have left the identity on a second Lease. An unheeded one has no time, and loses.
		if twin, known := s.members[m.Identity]; !known || m.Joined.After(twin.Joined) {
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
func (s snapshot) holders(controller string) []string {
	if s.claims[controller] == nil {
		return []string{""}
	}
	_, holders, _ := ReadClaim(s.claims[controller])
	return holders
}

// soleHolder returns the holder of an undivided claim, or "".
func (s snapshot) soleHolder(controller string) string {
	if holders := s.holders(controller); len(holders) == 1 {
		return holders[0]
	}
	return ""
}

// members is by identity.
type members map[string]Member

func (ms members) has(identity string) bool {
	_, ok := ms[identity]
	return ok
}

func (ms members) any(match func(Member) bool) bool {
	for _, m := range ms {
		if match(m) {
			return true
		}
	}
	return false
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
