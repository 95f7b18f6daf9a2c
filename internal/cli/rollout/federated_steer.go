package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

// pause needs no confirmation. The controller stores each step before it takes it, and that write would conflict with this one.
func (f *federated) pause(ctx context.Context, page *output.Page) error {
	objects, err := f.readStaged(ctx)
	for _, o := range objects {
		page.Line("%s is paused", o.reference)
		o.state.Paused = true
		if err := f.setState(ctx, o, o.state); err != nil {
			return err
		}
	}
	return err
}

func (f *federated) resume(ctx context.Context, page *output.Page) error {
	objects, err := f.readStaged(ctx)
	for _, o := range objects {
		if !o.state.Stopped() {
			page.Line("%s is neither paused nor halted", o.reference)
			continue
		}
		page.Line("%s is resumed", o.reference)
		if err := f.setState(ctx, o, o.state.Resumed()); err != nil {
			return err
		}
	}
	return err
}

// one refuses a revision's number where that could be several objects'.
func one(objects []hubObject, c *choice) error {
	if c.revision != 0 && len(objects) != 1 {
		return errors.New("each object counts its own revisions, so name one workload")
	}
	return nil
}

func (f *federated) approve(ctx context.Context, page *output.Page, c *choice) error {
	objects, err := f.readStaged(ctx)
	if err != nil {
		return err
	}
	if err := one(objects, c); err != nil {
		return err
	}
	for _, o := range objects {
		state, number := o.state, o.state.Target().Number
		edited, err := f.edited(ctx, o)
		switch {
		case err != nil:
			return err
		case c.revision != 0 && c.revision != number:
			return fmt.Errorf("--revision: %s is at revision %d now", o.reference, number)
		case edited || state.Phase != stages.WaitingForApproval:
			page.Line("%s does not wait for approval", o.reference)
			continue
		case c.dryRun:
			page.Line("stage %d of %s would get revision %d", state.Stage+1, o.reference, number)
			continue
		}
		page.Line("stage %d of %s gets revision %d", state.Stage+1, o.reference, number)
		state.Approved = state.Stage + 1
		state.Phase, state.Message = stages.Progressing, "approved"
		if err := f.setState(ctx, o, state); err != nil {
			return err
		}
	}
	return nil
}

func (f *federated) undo(ctx context.Context, page *output.Page, c *choice) error {
	objects, err := f.readStaged(ctx)
	if err != nil {
		return err
	}
	if f.whole {
		// The last edits of finished rollouts may be years apart.
		objects = slices.DeleteFunc(objects, func(o hubObject) bool { return !o.state.Unfinished() })
		if len(objects) == 0 {
			return fmt.Errorf("no rollout in the namespace %s is unfinished; name the object that is to go back", f.namespace)
		}
	}
	if err := one(objects, c); err != nil {
		return err
	}
	// Nothing is changed unless all can go back, and every leader is told before a follower that they share changes.
	var reverts []revert
	for i, o := range objects {
		to, err := f.undoTarget(ctx, o, c.revision)
		if err != nil {
			return err
		}
		found, err := f.revertsTo(ctx, o, to, page)
		if err != nil {
			return fmt.Errorf("%s cannot go back to revision %d: %w", o.reference, to.Number, err)
		}
		reverts = append(reverts, found...)
		objects[i].state.Undo = stages.Undo{Revision: to.Number}
		if c.dryRun {
			page.Line("%s would go back to revision %d", o.reference, to.Number)
		} else {
			page.Line("%s is back at revision %d; change your files too, since they still have the edit", o.reference, to.Number)
		}
	}
	others, err := f.sharers(ctx, objects, reverts, page)
	if err != nil || c.dryRun {
		return err
	}
	for _, o := range append(objects, others...) {
		if err := f.setState(ctx, o, o.state); err != nil {
			return err
		}
	}
	for _, r := range reverts {
		if _, err := f.api(r.reference).Patch(ctx, r.obj, types.MergePatchType, r.patch); err != nil {
			return fmt.Errorf("give %s its earlier content: %w", r.reference, err)
		}
	}
	return nil
}

// sharers returns the other workloads that use what is reverted, each with an undo of only that. Their stages would
// otherwise keep the undone settings in the members.
func (f *federated) sharers(ctx context.Context, named []hubObject, reverts []revert, page *output.Page) (others []hubObject, _ error) {
	versions, leaders := map[string]string{}, sets.New[string]()
	for _, r := range reverts {
		versions[r.key()] = r.version
		leaders.Insert(r.state.Follows...)
	}
	for _, o := range named {
		leaders.Delete(o.key())
	}
	for _, name := range sets.List(leaders) {
		o, err := f.getNamed(ctx, name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if !o.staged {
			continue
		}
		to, found := o.state.GoodWith(versions)
		switch {
		case !found:
			page.Line("%s shares what goes back, and has other edits, so members get that only with its stages", o.reference)
		case to.Number != o.state.Target().Number:
			page.Line("%s goes back to revision %d too, since it shares what does", o.reference, to.Number)
			o.state.Undo = stages.Undo{Revision: to.Number}
			others = append(others, o)
		}
	}
	return others, nil
}

// undoTarget returns the revision of the number or, given 0, the last good one.
func (f *federated) undoTarget(ctx context.Context, o hubObject, number int64) (stages.Revision, error) {
	if number != 0 {
		if r, ok := o.state.Revision(number); ok && r.Good {
			return r, nil
		}
		return stages.Revision{}, fmt.Errorf("--to-revision: %s has no good revision %d; those that are kept are %v", o.reference, number, reportOn(o).Good)
	}
	if edited, err := f.edited(ctx, o); edited || err != nil {
		return o.state.StableRevision(), err
	}
	r, err := o.state.UndoTarget()
	if err != nil {
		return r, fmt.Errorf("%s: %w", o.reference, err)
	}
	return r, nil
}

// revert is a merge patch that gives an object an earlier content.
type revert struct {
	hubObject
	version string
	patch   []byte
}

// revertsTo returns what gives the followers, and then the object, their content of the revision.
func (f *federated) revertsTo(ctx context.Context, o hubObject, to stages.Revision, page *output.Page) (reverts []revert, _ error) {
	add := func(o hubObject, version string) error {
		if o.version() == version {
			return nil
		}
		patch, err := f.patchTo(ctx, o, version)
		reverts = append(reverts, revert{o, version, patch})
		return err
	}
	for _, named := range slices.Sorted(maps.Keys(to.Uses)) {
		version := to.Uses[named]
		follower, err := f.getNamed(ctx, named)
		unchanged := version == "" || version == o.state.Target().Uses[named]
		switch {
		case apierrors.IsForbidden(err) && unchanged:
		case apierrors.IsNotFound(err) || (err == nil && follower.obj.GetDeletionTimestamp() != nil):
			if version != "" {
				page.Line("%s has been deleted from the hub since; create it again", named)
			}
		case err != nil:
			return nil, err
		case version != "":
			if err := add(follower, version); err != nil {
				return nil, err
			}
		}
	}
	err := add(o, to.Version)
	return reverts, err
}

func (f *federated) patchTo(ctx context.Context, o hubObject, version string) ([]byte, error) {
	earlier, err := stages.History{Client: f.client, Of: o.obj, Salt: o.state.Salt}.Load(ctx, version)
	if err != nil {
		return nil, err
	}
	if earlier == nil {
		return nil, fmt.Errorf("what %s had then is not kept; apply your earlier files", o.reference)
	}
	from, _ := json.Marshal(o.content()) // Both were read from JSON.
	to, _ := json.Marshal(earlier)
	return jsonpatch.CreateMergePatch(from, to)
}
