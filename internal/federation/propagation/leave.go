package propagation

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// copyHolders returns the members in which a copy is seen that is not on its way out.
func (s *hubSync) copyHolders() sets.Set[string] {
	holders := sets.New[string]()
	for name, seen := range s.observed {
		if s.hasCopy(name) && !s.deliveries.get(s.key, name).deleted(seen.copy) {
			holders.Insert(name)
		}
	}
	return holders
}

// holdLeaving decides which leaving members keep their copy for now, and forgets those that are known to have none.
// awaited says what a member's copy still lacks by way of a replacement.
func (s *hubSync) holdLeaving(next *plan, awaited func(member string) placement.Reason) {
	for name, e := range next.record.Members {
		if _, planned := next.adjust[name]; planned || !e.Leaving {
			continue
		}
		seen, d := s.observed[name], s.deliveries.get(s.key, name)
		rescale := next.untouched[name]
		delete(next.untouched, name)
		switch {
		case d.gone:
			delete(next.record.Members, name)
			continue
		case seen.err == nil && (seen.copy == nil || d.deleted(seen.copy)):
			next.record.Members[name] = placement.Entry{Leaving: true}
			continue
		}
		e.Stays = s.whyStays(name, cmp.Or(e.Stays, awaited(name)), next.deleteData)
		// Whether a pod uses the copy is for the member's sync to say, and what it last found holds until the copy is gone.
		stillInUse := d.inUse || (s.oldRecord.Members[name].Stays == placement.InUse && !s.kind.Workload())
		switch {
		case e.Stays == placement.InUse && s.kind.name == kinds.CronJobs:
			next.untouched[name] = func(c *kinds.Object) { kinds.SetSpec(c, "suspend", true) }
		case e.Stays != "":
			next.untouched[name] = rescale
		case stillInUse:
			e.Stays = placement.InUse
		}
		next.record.Members[name] = e
	}
}

// whyStays returns the most lasting reason for which a copy cannot leave the member, or "".
func (s *hubSync) whyStays(member string, awaited placement.Reason, deleteData bool) placement.Reason {
	switch {
	case s.kind.name == kinds.Namespaces || (s.kind.HoldsData() && !deleteData):
		return placement.HoldsData
	case awaited == placement.NowhereToGo || s.kind.Workload():
		return awaited
	case s.inUse(member):
		return placement.InUse
	}
	return awaited
}

// awaited returns holdLeaving's test for copies that other members replace. copies are what those are to hold.
func (s *hubSync) awaited(next plan, selection placement.Selection, copies map[string]*kinds.Object) func(string) placement.Reason {
	return func(member string) placement.Reason {
		switch {
		case s.kind.Division == kinds.Budget:
			return s.awaitedAutoscaler(member, next.record)
		case len(selection.Targets) == 0:
			return placement.NowhereToGo
		case s.kind.Serves() && next.divided:
			return ""
		case s.kind.Serves():
			return cmp.Or(s.awaitedPods(member, next.record, copies), s.awaitedNeighbours(member))
		case s.kind.HasPods():
			return s.awaitedRuns(member)
		}
		// Where the copy says that it is at work, as an operator's does, its replacement must say so too.
		leaving := s.observed[member].copy
		mustWork := leaving != nil && kinds.Works(leaving)
		return next.record.AwaitsAny(s.standing(func(_ string, c *kinds.Object) bool { return !mustWork || kinds.Works(c) }))
	}
}

// standing returns the members with a copy that passes the test, and that nothing is being taken from.
func (s *hubSync) standing(test func(member string, c *kinds.Object) bool) sets.Set[string] {
	found := sets.New[string]()
	for name, seen := range s.observed {
		if seen.copy == nil {
			continue
		}
		d := s.deliveries.get(s.key, name)
		whole := !d.deleted(seen.copy) && d.replicasLeft(seen.copy) == kinds.Int(seen.copy, "spec", "replicas")
		if whole && test(name, seen.copy) {
			found.Insert(name)
		}
	}
	return found
}

// awaitedPods waits for every member that remains to have all of a whole copy's pods available.
func (s *hubSync) awaitedPods(member string, record placement.Record, copies map[string]*kinds.Object) placement.Reason {
	var wanted int64
	reason := record.AwaitsAll(s.standing(func(name string, c *kinds.Object) bool {
		pods := s.kind.Pods(c)
		if record.Holds(name) {
			wanted += pods.Wanted
		}
		// The member may not have been given its new replicas yet.
		return pods.AllAvailable() && pods.Available >= kinds.Int(copies[name], "spec", "replicas")
	}))
	// A DaemonSet that no Node of the other members fits has all of its pods there, and replaces nothing.
	if reason == "" && wanted == 0 && !s.scaledToZero() && s.kind.Pods(s.observed[member].copy).Available > 0 {
		return placement.NowhereToGo
	}
	return reason
}

func (s *hubSync) scaledToZero() bool {
	replicas, found, _ := unstructured.NestedInt64(s.obj.Object, "spec", "replicas")
	return found && replicas == 0
}

// awaitedRuns keeps a CronJob while Jobs that its copy has started are running.
func (s *hubSync) awaitedRuns(member string) placement.Reason {
	seen := s.observed[member]
	firedThere := !s.oldRecord.Scheduled && seen.err != nil
	if s.kind.name == kinds.CronJobs && (firedThere || (seen.copy != nil && s.kind.Started(seen.copy))) {
		return placement.InUse
	}
	return ""
}

// awaitedAutoscaler lets an autoscaler go as soon as its target has somewhere to move, since it would resist that.
// That of a whole copy stays with it.
func (s *hubSync) awaitedAutoscaler(member string, record placement.Record) placement.Reason {
	switch _, target := s.snapshot.targetOf(s.obj); {
	case target == nil:
	case record.Each && recordOf(target).Members[member].Stays != "":
		return placement.InUse
	case handedBack(target):
		return ""
	}
	for _, e := range record.Members {
		if e.Replicas > 0 {
			return ""
		}
	}
	return placement.NowhereToGo
}

// outdated returns the members whose copy has nowhere to go, and differs from what they would be given now.
func (s *hubSync) outdated(rules placement.Rules, next plan) sets.Set[string] {
	outdated := sets.New[string]()
	for name, e := range next.record.Members {
		if have := s.observed[name].copy; e.Stays == placement.NowhereToGo && have != nil {
			copies, err := s.render(rules, plan{record: next.record, adjust: map[string]func(*kinds.Object){name: nil}})
			if err != nil || kinds.SpecDigest(copies[name]) != kinds.SpecDigest(have) {
				outdated.Insert(name)
			}
		}
	}
	return outdated
}
