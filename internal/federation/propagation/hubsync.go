package propagation

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// hubSync is one sync of an object on the hub.
type hubSync struct {
	*controller
	snapshot *snapshot
	kind     *hubKind
	key      loop.Key
	now      time.Time

	// obj is the object, as last written.
	obj *kinds.Object
	// oldRecord is the record that the sync began with.
	oldRecord placement.Record
	// revisions are those that the next record is stored with.
	revisions kinds.Revisions
	// observed is by member.
	observed map[string]observation
	warnings sets.Set[warning]
}

// warning is an Event that is recorded once, for as long as it stays true.
type warning struct{ reason, message string }

// Reasons of warnings and of the condition.
const (
	reasonPlaced      = "Placed"
	reasonPending     = "Pending"
	reasonUnreachable = "MemberUnreachable"
	reasonFailover    = "FailedOver"
	reasonFailed      = "CopyFailed"
	reasonConflict    = "Conflict"
	reasonUnplaced    = "Unplaced"
	reasonInvalid     = "InvalidPlacement"
	reasonRefused     = "NotFederated"
	reasonRemoving    = "WaitingForMembers"
	reasonBadStatus   = "StatusRefused"
)

func (s *hubSync) warn(reason, format string, args ...any) {
	s.warnings.Insert(warning{reason, fmt.Sprintf(format, args...)})
}

func (s *hubSync) recordEvents(ctx context.Context) {
	if s.obj == nil {
		return
	}
	for w := range s.warnings {
		s.env.EventOnce(ctx, s.obj, corev1.EventTypeWarning, w.reason, w.message)
	}
}

func (s *hubSync) wakeAfter(wait time.Duration) {
	if wait > 0 {
		s.env.WakeAfter(s.key, wait)
	}
}

func (s *hubSync) run(ctx context.Context) error {
	dependents := s.snapshot.dependents(s.key)
	// needed has the members in which a workload needs the object.
	needed := sets.New[string]()
	for _, workload := range dependents {
		needed = needed.Union(sets.KeySet(recordOf(workload).Members))
	}
	_, wasStaged := s.deliveries.lastStages(s.key)
	if err := s.load(ctx, wasStaged || len(dependents) > 0 || s.awaitsFirstSync(s.kind, s.key)); err != nil {
		return err
	}
	if s.obj == nil {
		s.deliveries.forget(s.key)
		return nil
	}
	s.deliveries.track(s.key, s.obj.GetUID())
	s.oldRecord = recordOf(s.obj)

	inItself := s.federatedInItself()
	followsWorkload := len(dependents) > 0 && !v1alpha1.OptsOut(s.obj)
	wanted := !s.hubOnly() && (inItself || followsWorkload) && !s.withheld()
	if !hasFinalizer(s.obj) && !s.mayBegin(wanted) {
		s.deliveries.forget(s.key)
		return nil
	}
	shrinks := !needed.IsSuperset(sets.KeySet(s.oldRecord.Members))
	if isDependency(s.kind.name) && !inItself && shrinks {
		// An orphaned workload marks its dependencies as kept before it goes, but another watch brings that mark.
		// So no copy is removed on the word of a cached object that is out of date.
		live, err := s.kind.api.Get(ctx, s.key.Namespace, s.key.Name)
		if err != nil || live.GetResourceVersion() != s.obj.GetResourceVersion() {
			return client.IgnoreGone(err)
		}
	}
	s.observed = map[string]observation{}
	for _, m := range s.snapshot.members {
		s.observed[m.Name] = m.observe(s.kind, s.key)
	}
	if err := s.loadRevisions(ctx); err != nil {
		return err
	}
	switch {
	case s.obj.GetDeletionTimestamp() != nil:
		return s.finalize(ctx)
	case !wanted && len(s.newerCopies()) > 0:
		return s.holdNewer(ctx, s.newerCopies())
	case !wanted:
		return s.withdraw(ctx)
	}
	if s.key.Namespace != "" && s.home() == nil {
		return nil // The rules are in the Namespace, whose watch has yet to show it.
	}
	if wait := max(s.hideLeftovers(), s.awaitOtherMembers()); wait > 0 {
		s.wakeAfter(wait)
		return nil
	}
	refusal, err := s.refusal(ctx)
	if err != nil {
		return err
	}
	if refusal != "" {
		return s.freeze(ctx, reasonRefused, refusal)
	}
	if settled, err := s.settlePicks(ctx, inItself); !settled {
		return err
	}
	return s.place(ctx, inItself, needed)
}

// load sets obj. It stays nil if there is no such object, or if that is being deleted and was never federated.
// With unlabelled, it reads one that no watch has the body of.
func (s *hubSync) load(ctx context.Context, unlabelled bool) (err error) {
	obj := s.kind.get(s.key.Namespace, s.key.Name)
	if obj == nil && unlabelled && s.kind.metadata != nil {
		if obj, err = s.kind.fetch(ctx, s.key); err != nil {
			return err
		}
	}
	if obj != nil && (hasFinalizer(obj) || obj.GetDeletionTimestamp() == nil) {
		s.obj = obj
	}
	return nil
}

// mayBegin reports whether to go on with an object that is not federated yet. It warns if the object asks for that in vain.
func (s *hubSync) mayBegin(wanted bool) bool {
	switch {
	case !wanted:
		s.explainLabel()
		return false
	case len(s.snapshot.members) == 0:
		if !s.Dedicated {
			s.warn(reasonUnplaced, "no cluster has joined")
		}
		return false
	}
	return true
}

// hasCopy reports whether the member has a copy of this very object. The record may not say so, as after `kubectl replace`.
func (s *hubSync) hasCopy(member string) bool {
	c := s.observed[member].copy
	return c != nil && c.GetAnnotations()[kinds.SourceAnnotation] == string(s.obj.GetUID())
}

// freeze leaves every member as it is, and says why. The status still follows them.
func (s *hubSync) freeze(ctx context.Context, reason, message string) error {
	s.warn(reason, "%s", message)
	for name := range s.observed {
		s.deliveries.setDesired(s.key, name, nil)
	}
	if !hasFinalizer(s.obj) {
		return nil
	}
	return s.publish(ctx, outcome{record: s.oldRecord, report: kinds.Report{Reason: reason, Message: message}})
}
