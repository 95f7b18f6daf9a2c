package propagation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

func orphaning(obj kind.Object) bool {
	return reconcile.AwaitsFinalizer(obj, metav1.FinalizerOrphanDependents)
}

// finalize lets go of an object that is being deleted.
func (s *hubSync) finalize(ctx context.Context) error {
	// A namespace is released last, because its finalizer `orphan` says whether its contents' copies are to stay.
	if s.kind.name == kinds.Namespaces && (!s.snapshot.healthy || s.holdsContents()) {
		return nil
	}
	ns, err := s.liveNamespace(ctx)
	if err != nil {
		return err
	}
	orphanedWithNamespace := ns != nil && hasFinalizer(ns) && orphaning(ns)
	if !orphaning(s.obj) && !orphanedWithNamespace && !s.detached(ns) {
		if leader := s.heldByLeader(); leader != "" {
			return s.freeze(ctx, reasonRemoving, heldPrefix+leader+" has ended, since members that wait may need them")
		}
		if s.neededAgain() {
			return s.release(ctx)
		}
		return s.removeCopies(ctx)
	}
	if err := s.keepDependencies(ctx); err != nil {
		return err
	}
	return s.release(ctx)
}

// liveNamespace returns the Namespace that the object is, or is in, or nil. It is read live, since a cache that has yet
// to show its detachment would have copies deleted.
func (s *hubSync) liveNamespace(ctx context.Context) (kind.Object, error) {
	home := s.homeOf(s.kind, s.obj)
	switch {
	case s.kind.name == kinds.Namespaces:
		return s.obj, nil
	case home == "":
		return nil, nil
	}
	ns, err := client.For(s.env.Client, kind.Namespace.Metadata()).Get(ctx, "", home)
	if err != nil {
		if client.IgnoreGone(err) == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("read the namespace: %w", err)
	}
	return ns, nil
}

// detached reports whether the object's Namespace has lost its label, so that nothing done on the hub reaches the members.
// ns is what liveNamespace returns.
func (s *hubSync) detached(ns kind.Object) bool {
	switch {
	case s.Dedicated:
		return false
	case ns == nil:
		return s.key.Namespace != ""
	}
	return !v1alpha1.Enabled(ns)
}

func (s *hubSync) holdsContents() bool {
	for _, k := range s.snapshot.kinds {
		if slices.ContainsFunc(k.in(s.key.Name), func(obj *kinds.Object) bool { return hasFinalizer(obj) }) {
			return true
		}
	}
	return false
}

// withdraw lets go of an object that has opted out, or that no workload needs any more.
func (s *hubSync) withdraw(ctx context.Context) error {
	switch {
	case s.kept() || s.hubOnly():
		return s.release(ctx)
	case !s.snapshot.healthy:
		return nil // A workload that cannot be seen may need it.
	}
	ns, err := s.liveNamespace(ctx)
	if err != nil {
		return err
	}
	if !s.Dedicated && v1alpha1.TakesAll(ns) && !v1alpha1.TakesAll(s.home()) {
		return nil // The cache has yet to show the Namespace's label, and will wake it.
	}
	if s.detached(ns) {
		s.warn(reasonRefused, "the namespace is not enabled, so the copies are left in the members")
		return s.release(ctx)
	}
	return s.handBack(ctx)
}

// kept reports whether the object's copies outlast the need for them. Deleting a member's namespace would
// take everything in it along, so only deleting the hub's does that.
func (s *hubSync) kept() bool {
	return s.kind.name == kinds.Namespaces || s.obj.GetAnnotations()[kinds.KeptAnnotation] != ""
}

// keepDependencies marks what an orphaned workload needs, so that its copies stay too.
func (s *hubSync) keepDependencies(ctx context.Context) error {
	for _, key := range dependencies(s.obj) {
		k := s.snapshot.kinds[key.Kind]
		if obj := k.get(key.Namespace, key.Name); obj != nil {
			_, err := k.api.Merge(ctx, obj, func(obj *kinds.Object) {
				obj.SetAnnotations(withEntry(obj.GetAnnotations(), kinds.KeptAnnotation, "true"))
			})
			if client.IgnoreGone(err) != nil {
				return fmt.Errorf("keep the copies of %s: %w", key, err)
			}
		}
	}
	return nil
}

// removeCopies has the copies deleted, and releases the object once live reads have shown that all are gone.
func (s *hubSync) removeCopies(ctx context.Context) error {
	out := outcome{record: s.oldRecord}
	var waiting []string
	for _, m := range s.snapshot.members {
		_, recorded := s.oldRecord.Members[m.Name]
		mayHoldCopy := recorded || s.hasCopy(m.Name) || s.deliveries.get(s.key, m.Name).desired != nil
		if !mayHoldCopy || s.leavesHookIn(m) {
			continue
		}
		status := s.requestRemoval(&out, m.Name)
		if !s.deliveries.get(s.key, m.Name).gone {
			waiting = append(waiting, m.Name+" ("+status.text+")")
		}
	}
	if len(waiting) == 0 {
		return s.release(ctx)
	}
	awaitsUnready := slices.ContainsFunc(s.snapshot.members, func(m *memberCluster) bool { return !m.Ready && s.oldRecord.Holds(m.Name) })
	if out.quietUntil.After(s.now) && !awaitsUnready {
		s.wakeAfter(out.quietUntil.Sub(s.now))
		return nil
	}
	message := "waiting for the copies to go from " + strings.Join(waiting, ", ")
	s.warn(reasonRemoving, "%s", message)
	return s.publish(ctx, outcome{record: s.oldRecord, report: kinds.Report{Reason: reasonRemoving, Message: message}})
}

// leavesHookIn reports whether the object is a hook, and the member has been away too long to wait for. A tool deletes a
// hook before it runs it again, so no upgrade could be made until the member returned.
func (s *hubSync) leavesHookIn(m *memberCluster) bool {
	if m.Ready || !kinds.IsHook(s.obj) {
		return false
	}
	wait := m.Since.Add(s.FailoverAfter).Sub(s.now)
	s.wakeAfter(wait)
	return wait <= 0
}

// release takes federation's finalizer off the object and, if it stays, everything else that federation put there.
func (s *hubSync) release(ctx context.Context) (err error) {
	// Under --cascade=orphan no garbage collector would take them, and they may be a Secret's.
	state, _ := stages.Read(s.obj)
	if err := s.dropVersions(ctx, state, stages.State{}); err != nil {
		return err
	}
	s.deliveries.forget(s.key)
	stays := s.obj.GetDeletionTimestamp() == nil
	if stays && s.kind.Conditions {
		status := kinds.Status(s.obj)
		if s.kind.Division != kinds.Parts {
			if status, err = s.kind.Merge(kinds.Members{Hub: s.obj, Now: s.now}); err != nil {
				return err
			}
		}
		kinds.DropReport(status)
		if err := s.writeStatus(ctx, status); err != nil {
			return err
		}
	}
	_, err = s.edit(ctx, func(obj *kinds.Object) {
		reconcile.RemoveFinalizer(obj, v1alpha1.FederationFinalizer)
		reconcile.RemoveFinalizer(obj, handbackFinalizer)
		if !stays {
			return
		}
		annotations := obj.GetAnnotations()
		for _, key := range []string{placement.RecordAnnotation, kinds.MembersAnnotation, kinds.KeptAnnotation, kinds.ScaledAnnotation, v1alpha1.ServiceIngressesAnnotation} {
			delete(annotations, key)
		}
		delete(annotations, kinds.RevisionsAnnotation)
		delete(annotations, kinds.StagesAnnotation)
		obj.SetAnnotations(annotations)
		obj.SetLabels(withEntry(obj.GetLabels(), kinds.HeldLabel, ""))
	})
	if err == nil {
		loop.Log(ctx).Info("released")
	}
	return client.IgnoreGone(err)
}
