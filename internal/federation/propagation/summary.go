package propagation

import (
	"slices"
	"strings"
	"time"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const (
	reasonPartlyServed = "PartlyServed"
	noEndpoint         = "no ready endpoint"
)

// summary returns the line of a member whose copy is as it should be.
func (s *hubSync) summary(seen observation) memberStatus {
	switch {
	case s.kind.name == kinds.Services && s.unserved(seen):
		s.warn(reasonPartlyServed, "%s has no ready endpoint, though another member has; pods there cannot reach the Service. "+
			"A PlacementPolicy with replicas: Each gives every member its own", seen.Name)
		return memberStatus{text: noEndpoint, reason: reasonPartlyServed}
	case s.kind.name == kinds.Claims && !kinds.Bound(seen.copy) && !s.idle().Has(seen.Name):
		return memberStatus{text: "not bound"}
	}
	return memberStatus{text: s.kind.Summary(seen.copy)}
}

// unserved reports whether the member has lacked a ready endpoint for a while, when another has one. The wait lets
// members start their pods at their own pace.
func (s *hubSync) unserved(seen observation) bool {
	lacks, known := s.lacksEndpoint(seen)
	since := s.deliveries.update(s.key, seen.Name, func(d *delivery) {
		if !lacks {
			d.unservedSince = time.Time{}
		} else if d.unservedSince.IsZero() {
			d.unservedSince = s.now
		}
	}).unservedSince
	// A new holder goes on from what the last one reported.
	message, _ := kinds.Condition(kinds.Status(s.obj), kinds.Federated)["message"].(string)
	if slices.Contains(strings.Split(message, "; "), seen.Name+": "+noEndpoint) {
		return lacks || !known
	}
	if !lacks {
		return false
	}
	wait := since.Add(reportDelay).Sub(s.now)
	s.wakeAfter(wait)
	return wait <= 0
}

// lacksEndpoint reports whether another member has a ready endpoint and this one has none, and whether that can be seen.
func (s *hubSync) lacksEndpoint(seen observation) (lacks, known bool) {
	if !kinds.SelectsPods(s.obj) || len(s.observed) < 2 {
		return false, true
	}
	serving, known := seen.conn.serving(s.key)
	if serving || !known {
		return false, known
	}
	for _, other := range s.observed {
		if other.copy == nil {
			known = known && !other.startingUntil.After(s.now)
			continue
		}
		otherServing, otherKnown := other.conn.serving(s.key)
		if otherServing {
			return true, true
		}
		known = known && otherKnown
	}
	return false, known
}
