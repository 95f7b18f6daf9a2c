package propagation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const reasonNewer = "CopyIsNewer"

// errNewerOfOtherHub has the form of a member's refusal, and is reported and retried as one.
var errNewerOfOtherHub = apierrors.NewBadRequest("has a copy from another hub that is newer than this object; see `flyball prune`")

// loadRevisions sets the revisions. An object that is new to federation supersedes whatever copies there are, and so
// does one that has been edited since it was held.
func (s *hubSync) loadRevisions(ctx context.Context) error {
	var seenRevision int64
	for _, seen := range s.observed {
		if seen.copy != nil {
			seenRevision = max(seenRevision, kinds.RevisionOf(seen.copy))
		}
	}
	if !hasFinalizer(s.obj) {
		s.revisions = kinds.Revisions{}.Superseding(seenRevision, s.now)
		return nil
	}
	s.revisions = kinds.RevisionsOf(s.obj)
	if s.revisions.Held == "" || s.revisions.Held == kinds.Fingerprint(s.obj) {
		return nil
	}
	s.revisions = s.revisions.Superseding(seenRevision, s.now)
	return s.writeRevisions(ctx)
}

func (s *hubSync) setRevisions(obj *kinds.Object) {
	obj.SetAnnotations(withEntry(obj.GetAnnotations(), kinds.RevisionsAnnotation, s.revisions.String()))
}

func (s *hubSync) writeRevisions(ctx context.Context) (err error) {
	if s.obj, err = s.edit(ctx, s.setRevisions); err != nil {
		return fmt.Errorf("record the revisions: %w", err)
	}
	return nil
}

// newerCopies returns the members whose copy is newer than the object, sorted.
func (s *hubSync) newerCopies() (members []string) {
	for _, m := range s.snapshot.members {
		c := s.observed[m.Name].copy
		if c != nil && c.GetDeletionTimestamp() == nil && s.revisions.Newer(m.Name, c) {
			members = append(members, m.Name)
		}
	}
	return members
}

// undone returns those of newerCopies that the plan would change or remove, at once or after a hand-over.
func (s *hubSync) undone(next plan, copies map[string]*kinds.Object) []string {
	return slices.DeleteFunc(s.newerCopies(), func(name string) bool {
		entry := next.record.Members[name]
		if want := copies[name]; want != nil {
			return entry.Surplus == 0 && kinds.SameIntent(s.observed[name].copy, want, next.scaled.Has(name))
		}
		return !entry.Leaving
	})
}

// awaitOtherMembers returns how long to wait before a missing copy is made again. It may have moved, in a lost history, to
// a member whose watch is just starting.
func (s *hubSync) awaitOtherMembers() time.Duration {
	var wait time.Duration
	missing := false
	for name, seen := range s.observed {
		wait = max(wait, seen.startingUntil.Sub(s.now))
		absent := seen.err == nil && seen.copy == nil && s.oldRecord.Holds(name)
		if absent && s.deliveries.get(s.key, name).desired == nil {
			missing = true
		}
	}
	if !missing {
		return 0
	}
	return wait
}

// holdNewer leaves every member as it is, since the shares of all depend on those of the newer copies.
func (s *hubSync) holdNewer(ctx context.Context, members []string) error {
	s.revisions.Held = kinds.Fingerprint(s.obj)
	// The write fails if the cached object is merely out of date.
	if err := s.writeRevisions(ctx); err != nil {
		return err
	}
	return s.freeze(ctx, reasonNewer, fmt.Sprintf("the copy in %s is newer than this object, as after a restore of the hub, so no member is changed; "+
		"bring the object up to date, or have it overwrite the copies with `flyball prune --revert`", strings.Join(members, ", ")))
}

// stampCopies gives a new revision to each copy that the plan changes, for writeRecord to store. The plan undoes no newer copy.
func (s *hubSync) stampCopies(next plan, copies map[string]*kinds.Object) {
	old := s.revisions
	fresh := max(old.Latest()+1, s.now.UnixMilli())
	allSeen := true
	for name, seen := range s.observed {
		allSeen = allSeen && seen.err == nil
		want := copies[name]
		added := want != nil && hasFinalizer(s.obj) && !s.oldRecord.Holds(name)
		switch {
		case seen.err != nil && added:
			// The present time would supersede a newer copy that has not been seen yet.
			s.revisions = s.revisions.With(name, old.Latest()+1)
		case seen.copy == nil && added:
			s.revisions = s.revisions.With(name, fresh)
		case seen.copy == nil:
		case old.Newer(name, seen.copy):
			if s.hasCopy(name) {
				s.revisions = s.revisions.With(name, kinds.RevisionOf(seen.copy))
			}
		case kinds.RevisionOf(seen.copy) < old.Of(name):
			// The member has yet to take the revision that it was given.
		case want != nil && !kinds.SameIntent(seen.copy, want, next.scaled.Has(name)):
			s.revisions = s.revisions.With(name, fresh)
		}
		if want != nil {
			kinds.Stamp(want, s.revisions.Of(name), next.scaled.Has(name))
		}
	}
	if allSeen {
		s.revisions.Held = ""
	}
}

// removeUnlessNewer is depart or remove, for a copy that the hub's sync may not have seen. Deleting an object removes
// even its newer copies, but not those of a later object of the name.
func (s memberSync) removeUnlessNewer(ctx context.Context, a attempt) (gone bool, _ error) {
	original := s.kind.get(s.key.Namespace, s.key.Name)
	if original == nil {
		return false, nil
	}
	obj, ours, err := s.read(ctx)
	if err != nil {
		return false, err
	}
	newer := ours && obj.GetDeletionTimestamp() == nil && kinds.RevisionsOf(original).Newer(s.member.Name, obj)
	switch {
	case newer && a.desired.departure.asked:
		s.pollAgain(a)
		return false, nil
	case newer && obj.GetAnnotations()[kinds.SourceAnnotation] != string(original.GetUID()):
		loop.Log(ctx).Info("left the copy of a later object")
		return true, nil
	case a.desired.departure.asked:
		return s.depart(ctx, a)
	}
	return s.remove(ctx)
}
