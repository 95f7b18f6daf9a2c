package prune

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// request is what the user has allowed.
type request struct {
	delete, revert bool
	// data allows deleting what holds data, and fromHub the copies of that other hub.
	data    bool
	fromHub string
	// named means that the user has named each object.
	named bool
}

var (
	errChanged   = errors.New("it or its original has just changed; list the strays again")
	errHoldsData = errors.New("deleting it may destroy data, which takes --delete-data")
)

// refusal says why the request does not cover the stray, or is nil.
func (r request) refusal(s Stray) error {
	switch {
	case s.Reason == Newer && r.revert:
		return nil
	case s.Reason == Newer:
		return errors.New("it would only be made again; --revert overwrites it in place")
	case s.Reason == OtherHub:
		return errors.New("the annotation flyball.io/adopt=true on its original takes it over")
	case !r.delete:
		return errors.New("it has nothing to revert to")
	case s.Hub != "" && s.Hub != r.fromHub:
		return errors.New("that hub may still be using it; if it is gone, name it with --from-hub")
	case s.Reason == NotFederated && !r.named:
		return errors.New("its original may yet take it back, so it is deleted only by name")
	case !r.data && (s.Resource == kinds.Namespaces || kinds.For(s.Resource).HoldsData()):
		return errHoldsData
	}
	return nil
}

// carryOut deletes or reverts the strays that the request covers, and notes each outcome. It reports whether any try failed.
func (h *hub) carryOut(ctx context.Context, r request, strays []Stray) (failed bool) {
	for i := range strays {
		s := &strays[i]
		if err := r.refusal(*s); err != nil {
			s.Outcome = "kept: " + err.Error()
			continue
		}
		outcome, act := "deleted", func() error { return h.remove(ctx, *s, r.data) }
		if s.Reason == Newer {
			outcome, act = "reverted", func() error { return h.revert(ctx, *s) }
		}
		switch err := retry.RetryOnConflict(retry.DefaultRetry, act); {
		case errors.Is(err, errHoldsData):
			s.Outcome = "kept: " + err.Error()
		case err != nil:
			s.Outcome = "failed: " + err.Error()
			failed = true
		default:
			s.Outcome, s.Done = outcome, true
		}
	}
	return failed
}

// remove judges the copy again, and deletes it as it was judged.
func (h *hub) remove(ctx context.Context, s Stray, data bool) error {
	api := client.For(s.cluster.Client, kind.Unstructured(s.copy.Resource))
	c, err := api.Get(ctx, s.Namespace, s.Name)
	if err != nil {
		return client.IgnoreGone(err)
	}
	original, _, err := h.original(ctx, s)
	if err != nil {
		return fmt.Errorf("look for its original: %w", err)
	}
	same := c.GetUID() == s.copy.GetUID() && c.GetLabels()[kinds.HubLabel] == s.copy.GetLabels()[kinds.HubLabel]
	if !same || judge(h.id, s.Member, c, original) != s.Reason {
		return errChanged
	}
	if kinds.MayOwnClaims(c) && !data {
		return errHoldsData
	}
	return client.IgnoreGone(api.Delete(ctx, c, client.IfUnchanged, client.Propagation(metav1.DeletePropagationBackground)))
}

// revert has the original supersede all its copies. The controller then overwrites them.
func (h *hub) revert(ctx context.Context, s Stray) error {
	original, api, err := h.original(ctx, s)
	if err != nil {
		return fmt.Errorf("read its original: %w", err)
	}
	if original == nil || original.GetAnnotations()[placement.RecordAnnotation] == "" {
		return errChanged
	}
	revisions := kinds.RevisionsOf(original)
	if !revisions.Newer(s.Member, s.copy) {
		return nil
	}
	_, err = api.Edit(ctx, original, func(obj kind.Object) {
		annotations := obj.GetAnnotations()
		annotations[kinds.RevisionsAnnotation] = revisions.Superseding(kinds.RevisionOf(s.copy), time.Now()).String()
		obj.SetAnnotations(annotations)
	})
	return err
}
