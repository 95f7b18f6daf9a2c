package propagation

import (
	"maps"
	"slices"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// planJob places a Job once, and afterwards follows its parts.
func (s *hubSync) planJob(next *plan, rules placement.Rules, selection placement.Selection) {
	job := kinds.JobOf(s.obj)
	old := s.oldRecord
	next.record = placement.Record{Members: maps.Clone(old.Members), Parallelism: old.Parallelism, Unplaced: old.Unplaced, Each: old.Each}
	if old.Parallelism == nil {
		s.placeJob(&next.record, rules, job, selection)
	}
	s.followParts(next, selection)
	clear(next.adjust)
	// A whole copy does not depend on the others, and may do harm if it is stopped half-way.
	failing := kinds.FailedPart(next.record) != "" && !next.record.Each
	for name, parallelism := range next.record.JobParallelism(s.key.Namespace+"/"+s.key.Name, job.Parallelism) {
		e := next.record.Members[name]
		tooLateToStart := failing && s.observed[name].copy == nil
		if e.Ended != "" || tooLateToStart {
			continue
		}
		divided := job.Completions != nil && !job.Indexed && !next.record.Each
		next.adjust[name] = func(c *kinds.Object) {
			kinds.SetSpec(c, "parallelism", parallelism)
			if divided {
				kinds.SetSpec(c, "completions", e.Completions)
			}
			if failing {
				kinds.SetSpec(c, "suspend", true)
			}
		}
	}
}

// placeJob fills in the record of a Job that has no parts yet.
func (s *hubSync) placeJob(record *placement.Record, rules placement.Rules, job placement.Job, selection placement.Selection) {
	job.Whole = s.isRun()
	if job.Whole || kinds.IsHook(s.obj) {
		selection = selection.Beside(s.applicationPods(), rules.Each)
	}
	record.Members, record.Unplaced = rules.Job(s.tieKey(), job, selection)
	if len(record.Members) > 0 {
		record.Parallelism = &job.Parallelism
		record.Each = rules.Each
	}
}

// followParts records how parts have ended, so that one still counts when its member is away, and is not run again if it is deleted.
func (s *hubSync) followParts(next *plan, selection placement.Selection) {
	members := next.record.Members
	for _, name := range slices.Sorted(maps.Keys(members)) {
		e := members[name]
		switch seen, joined := s.observed[name]; {
		case e.Ended != "":
		case !joined && next.record.Each && len(members) > 1:
			delete(members, name)
			continue
		case !joined:
			e.Ended = kinds.Unjoined
		case seen.copy != nil && kinds.Ending(seen.copy) != "":
			e.Ended = kinds.Ending(seen.copy)
			e.Succeeded = kinds.Int(seen.copy, "status", "succeeded")
			e.Failed = kinds.Int(seen.copy, "status", "failed")
		case s.isRun() && s.partLost(seen, selection):
			e.Ended = kinds.Abandoned
		case next.record.Each && s.partLost(seen, selection):
			next.lost.Insert(name)
		}
		members[name] = e
	}
}

// partLost reports whether a member with a part is lost. The part stays there even if the member is no longer selected.
func (s *hubSync) partLost(seen observation, selection placement.Selection) bool {
	if i := slices.IndexFunc(selection.Targets, func(t placement.Target) bool { return t.Name == seen.Name }); i >= 0 {
		return selection.Targets[i].Lost
	}
	if seen.Ready {
		return false
	}
	wait := seen.Since.Add(s.FailoverAfter).Sub(s.now)
	s.wakeAfter(wait)
	return wait <= 0
}

// applicationPods counts, by member, the workloads of the Job's application that are meant to have pods there.
// The application is the Job's release or, if that has no workload, all of the namespace.
func (s *hubSync) applicationPods() map[string]int {
	application := kinds.Application(s.obj)
	if cronJob := s.cronJob(); cronJob != nil {
		application = kinds.Application(cronJob)
	}
	inRelease, inNamespace := map[string]int{}, map[string]int{}
	for _, k := range s.snapshot.kinds {
		if !k.Serves() {
			continue
		}
		for _, workload := range k.in(s.key.Namespace) {
			for _, name := range k.membersWithPods(workload) {
				inNamespace[name]++
				if application != "" && kinds.Application(workload) == application {
					inRelease[name]++
				}
			}
		}
	}
	if len(inRelease) > 0 {
		return inRelease
	}
	return inNamespace
}

// membersWithPods returns the members in which a workload is meant to have pods.
func (k *hubKind) membersWithPods(workload *kinds.Object) (names []string) {
	record := recordOf(workload)
	for name, e := range record.Members {
		noShare := k.Division == kinds.Replicas && !record.Each && e.Replicas == 0
		if !e.Leaving && !e.Lost && !noShare {
			names = append(names, name)
		}
	}
	return names
}
