package propagation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// handbackFinalizer takes the place of federation's on an object that has opted out and still has copies. The hub's
// controllers do not know it, so they run the object, and its status is theirs.
const handbackFinalizer = "flyball.io/handback"

// reasonHubPods warns of pods that the hub is left with.
const reasonHubPods = "PodsOnHub"

// theHub stands for the hub among the members, none of which has this name.
const theHub = ""

func handedBack(obj kind.Object) bool { return reconcile.HasFinalizer(obj, handbackFinalizer) }

// handBack has the copies leave every member, as from one that is no longer selected, and then releases the object.
func (s *hubSync) handBack(ctx context.Context) error {
	rules, _ := s.rules(true) // Rules that cannot be read allow no data to be deleted.
	switch {
	case s.kind.Division == kinds.Parts && kinds.Ending(s.obj) == "" && len(s.oldRecord.Members) > 0:
		return s.place(ctx, true, nil) // A Job's parts cannot move.
	case s.kind.HoldsData() && !rules.DeleteData:
		s.warn(reasonRemoving, "the copies hold data, and are left in the members")
		return s.release(ctx)
	case s.kind.Division == kinds.Budget || (s.Dedicated && s.kind.HasPods()):
		return s.removeCopies(ctx) // On a dedicated hub, the workload's new owner makes its own.
	}
	next := newPlan(s.oldRecord, rules.DeleteData)
	next.unplacedIsFine = true
	next.record.Members, next.record.Unplaced = map[string]placement.Entry{}, 0
	holders := s.copyHolders()
	for _, m := range s.snapshot.members {
		if _, recorded := s.oldRecord.Members[m.Name]; recorded || holders.Has(m.Name) {
			next.record.Members[m.Name] = placement.Entry{Leaving: true}
		}
	}
	if s.kind.Division == kinds.Replicas && !s.oldRecord.Each {
		s.handReplicasBack(&next)
	}
	s.holdLeaving(&next, func(member string) placement.Reason { return s.awaitedOnHub(member, next.divided) })
	if len(next.record.Members) == 0 {
		return s.release(ctx)
	}
	out := s.dispatch(next, nil)
	stays := slices.ContainsFunc(slices.Collect(maps.Values(next.record.Members)), func(e placement.Entry) bool { return e.Stays != "" })
	if !stays && !s.kind.Serves() && out.quietUntil.After(s.now) {
		s.wakeAfter(out.quietUntil.Sub(s.now))
		return nil
	}
	if stays {
		s.warn(reasonRemoving, "it is no longer to be federated, and its copies stay while they are needed; the annotation %s says why", kinds.MembersAnnotation)
	}
	return s.recordHandback(ctx, out)
}

// hubPods counts the pods that the hub runs itself. Until the object is handed back, its status counts the members'.
func (s *hubSync) hubPods() kinds.Pods {
	if !handedBack(s.obj) {
		return kinds.Pods{}
	}
	return s.kind.Pods(s.obj)
}

// handReplicasBack has the members give up their replicas one for one against the hub's.
func (s *hubSync) handReplicasBack(next *plan) {
	total := kinds.Int(s.obj, "spec", "replicas")
	running := s.dependable()
	running[theHub] = placement.Running{Replicas: total, Available: s.hubPods().Available}
	next.record.Members[theHub] = placement.Entry{Replicas: total}
	next.record.HandOver(total, s.oldRecord, running)
	delete(next.record.Members, theHub)
	s.setReplicas(next)
}

// awaitedOnHub is holdLeaving's test for copies that the hub replaces.
func (s *hubSync) awaitedOnHub(member string, divided bool) placement.Reason {
	if !s.kind.Serves() {
		return s.awaitedRuns(member)
	}
	// A DaemonSet wants no pods on a hub that has no Nodes for it.
	pods := s.hubPods()
	replaced := handedBack(s.obj) && pods.Available >= pods.Wanted && (pods.Available > 0 || s.scaledToZero())
	if divided || replaced {
		return ""
	}
	return placement.AwaitsReplacement
}

// recordHandback writes the record and the report, and lets the hub run the object. A CronJob, which must not fire
// twice, is left to the members until it is released.
func (s *hubSync) recordHandback(ctx context.Context, out outcome) (err error) {
	toHub := s.kind.Serves() || !s.kind.HasPods()
	if toHub && !handedBack(s.obj) {
		status, err := s.kind.Merge(kinds.Members{Hub: s.obj, Now: s.now})
		if err != nil {
			return fmt.Errorf("clear the status: %w", err)
		}
		kinds.DropReport(status)
		if err := s.writeStatus(ctx, status); err != nil {
			return err
		}
	}
	s.wakeAfter(out.quietUntil.Sub(s.now))
	annotations := withEntry(s.obj.GetAnnotations(), placement.RecordAnnotation, out.record.String())
	annotations = withEntry(annotations, kinds.MembersAnnotation, out.report.Message)
	if s.kind.name == kinds.Services {
		annotations = withEntry(annotations, v1alpha1.ServiceIngressesAnnotation, s.ingresses(out))
	}
	s.obj, err = s.edit(ctx, func(obj *kinds.Object) {
		obj.SetAnnotations(annotations)
		if toHub {
			reconcile.AddFinalizer(obj, handbackFinalizer)
			reconcile.RemoveFinalizer(obj, v1alpha1.FederationFinalizer)
		}
	})
	if err != nil {
		return fmt.Errorf("hand the object back: %w", err)
	}
	return nil
}

// warnOfHubPods is for an object that opts in again before its copies have gone.
func (s *hubSync) warnOfHubPods() {
	if handedBack(s.obj) && s.kind.Started(s.obj) {
		s.warn(reasonHubPods, "the hub started pods while it had opted out, and they are left running; delete them there, with any ReplicaSets")
	}
}
