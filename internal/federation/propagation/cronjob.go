package propagation

import (
	"errors"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// planSchedule has the hub schedule a CronJob and suspends the copies, unless a policy wants each member to fire it.
func (s *hubSync) planSchedule(next *plan, rules placement.Rules) {
	next.record.Each = rules.EachByName
	if rules.EachByName {
		return
	}
	for name := range next.adjust {
		next.adjust[name] = func(c *kinds.Object) { kinds.SetSpec(c, "suspend", true) }
	}
	next.record.Scheduled = s.oldRecord.Scheduled || s.handedOver(next)
}

// handedOver reports whether no member that is to have a copy fires the CronJob any more. A lost one is not waited for.
func (s *hubSync) handedOver(next *plan) bool {
	for name := range next.adjust {
		seen := s.observed[name]
		_, mayHaveCopy := s.oldRecord.Members[name]
		if seen.err != nil && mayHaveCopy && !next.lost.Has(name) {
			return false
		}
		if seen.copy != nil && !kinds.HandedOver(s.obj, seen.copy) {
			return false
		}
	}
	return true
}

// cronJob returns the CronJob that controls the object, if that is a Job and the CronJob is federated.
func (s *hubSync) cronJob() *kinds.Object {
	if s.kind.name != kinds.Jobs {
		return nil
	}
	owner := kinds.CronJobOf(s.obj)
	if owner == nil {
		return nil
	}
	cronJob := s.snapshot.kinds[kinds.CronJobs].get(s.key.Namespace, owner.Name)
	if cronJob == nil || cronJob.GetUID() != owner.UID || !hasFinalizer(cronJob) {
		return nil
	}
	return cronJob
}

// isRun reports whether the object is a Job that a federated CronJob has on the hub. One without kinds.MarkRun was made
// by someone else, and on a shared hub runs there unless its Namespace opts it in.
func (s *hubSync) isRun() bool {
	if s.kind.name != kinds.Jobs || kinds.CronJobOf(s.obj) == nil {
		return false
	}
	if hasFinalizer(s.obj) {
		return true
	}
	cronJob := s.cronJob()
	return cronJob != nil && (s.implied() || (s.Dedicated && kinds.ScheduledOnHub(cronJob)))
}

// runsOf returns the keys of a CronJob's active Jobs, which are placed by its rules.
func (k *hubKind) runsOf(cronJob *kinds.Object) (keys []loop.Key) {
	if k.name != kinds.CronJobs {
		return nil
	}
	for _, name := range kinds.ActiveRuns(cronJob) {
		keys = append(keys, loop.Key{Kind: kinds.Jobs, Namespace: cronJob.GetNamespace(), Name: name})
	}
	return keys
}

// placementRules returns the object's rules or, for a run, those of its CronJob.
func (s *hubSync) placementRules(inItself bool) (placement.Rules, error) {
	if cronJob := s.cronJob(); cronJob != nil {
		return s.runRules(cronJob)
	}
	if s.isRun() && len(s.oldRecord.Members) == 0 {
		// The run has no rules of its own, and none would mean any member.
		return placement.Rules{}, errors.New("the CronJob that says where it may run is gone, or is not federated")
	}
	rules, err := s.rules(inItself)
	if err != nil || s.kind.name != kinds.CronJobs || rules.EachByName {
		return rules, err
	}
	if s.snapshot.kinds[kinds.Jobs] == nil {
		return rules, errors.New("its runs are Jobs on the hub, and those are not federated; a policy with replicas: Each has the members fire it")
	}
	_, err = rules.ForRun()
	return rules, err
}

func (s *hubSync) runRules(cronJob *kinds.Object) (placement.Rules, error) {
	owner := *s
	owner.kind = s.snapshot.kinds[kinds.CronJobs]
	owner.key = owner.kind.key(cronJob)
	owner.obj = cronJob
	owner.oldRecord = recordOf(cronJob)
	rules, err := owner.rules(true)
	if err != nil {
		return placement.Rules{}, err
	}
	return rules.ForRun()
}
