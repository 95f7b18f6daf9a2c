package propagation

import (
	"maps"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// planJob divides a Job once, and afterwards follows its parts.
func (s *hubSync) planJob(next *plan, rules placement.Rules, selection placement.Selection) {
	job := kinds.JobOf(s.obj)
	next.record = placement.Record{Members: maps.Clone(s.oldRecord.Members), Parallelism: s.oldRecord.Parallelism, Unplaced: s.oldRecord.Unplaced}
	if s.oldRecord.Parallelism == nil {
		next.record.Members, next.record.Unplaced = rules.Job(s.tieKey(), job, selection)
		if len(next.record.Members) > 0 {
			next.record.Parallelism = &job.Parallelism
		}
	}
	// A part's end is recorded, so that it still counts when its member is away, and is not run again if it is deleted.
	for name, e := range next.record.Members {
		switch seen, joined := s.observed[name]; {
		case e.Ended != "":
		case !joined:
			e.Ended = kinds.Unjoined
		case seen.copy != nil && kinds.Ending(seen.copy) != "":
			e.Ended = kinds.Ending(seen.copy)
			e.Succeeded = kinds.Int(seen.copy, "status", "succeeded")
			e.Failed = kinds.Int(seen.copy, "status", "failed")
		}
		next.record.Members[name] = e
	}
	clear(next.adjust)
	failing := kinds.FailedPart(next.record) != ""
	for name, parallelism := range next.record.JobParallelism(s.tieKey(), job.Parallelism) {
		e := next.record.Members[name]
		tooLateToStart := failing && s.observed[name].copy == nil
		if e.Ended != "" || tooLateToStart {
			continue
		}
		next.adjust[name] = func(c *kinds.Object) {
			kinds.SetSpec(c, "parallelism", parallelism)
			if job.Completions != nil && !job.Indexed {
				kinds.SetSpec(c, "completions", e.Completions)
			}
			if failing {
				kinds.SetSpec(c, "suspend", true)
			}
		}
	}
}
