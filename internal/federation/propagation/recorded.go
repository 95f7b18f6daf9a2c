package propagation

import (
	"context"
	"fmt"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// followRecord is place for an object whose rules are missing or malformed. No copy can be made without its overrides,
// but those that exist can be scaled. So replicas still fail over, between the members that the record names.
func (s *hubSync) followRecord(ctx context.Context, problem error) error {
	if newer := s.newerCopies(); len(newer) > 0 {
		return s.holdNewer(ctx, newer)
	}
	runsToAnEnd := s.kind.HasPods() && !s.kind.Serves()
	if len(s.oldRecord.Members) == 0 || runsToAnEnd {
		return s.freeze(ctx, reasonInvalid, problem.Error())
	}
	s.warn(reasonInvalid, "%v", problem)
	situation, ready := s.situation(nil)
	if !ready {
		return nil
	}
	rules, selection := placement.SelectRecorded(situation)
	next := s.plan(rules, selection)
	record := s.oldRecord
	record.Members, record.Unplaced, record.Drained = next.record.Members, next.record.Unplaced, next.record.Drained
	record.Refusals = next.record.Refusals
	next.record = record
	for name, adjust := range next.adjust {
		next.untouched[name] = adjust
		if next.scaled.Has(name) && kinds.Int(s.observed[name].copy, "spec", "replicas") > 0 {
			next.untouched[name] = nil
		}
	}
	s.holdLeaving(&next, s.awaited(next, selection, nil))
	s.keepTurns(next)
	if err := s.writeRecord(ctx, next); err != nil {
		return fmt.Errorf("record the placement: %w", err)
	}
	out := s.dispatch(next, nil)
	out.current = false
	out.report = kinds.Report{Reason: reasonInvalid, Message: problem.Error()}
	return s.publish(ctx, out)
}
