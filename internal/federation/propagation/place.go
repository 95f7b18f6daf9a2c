package propagation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// plan is what the members are to hold.
type plan struct {
	record placement.Record
	// adjust has an entry for each member that is to hold a copy: the change that gives that copy its share, or nil.
	adjust map[string]func(*kinds.Object)
	// untouched is adjust for the members whose copy stays as it is, but for its replicas, its limits or being suspended.
	untouched map[string]func(*kinds.Object)
	// divided means that the replicas are shared, so that the planner has said which leaving members keep some.
	divided bool
	// outdated has the members whose copy has nowhere to go, and is not of the present spec.
	outdated sets.Set[string]
	// deleteData lets claims go with a copy that leaves.
	deleteData bool
	// unplacedIsFine means that what no member takes is no problem: the hub takes it, or room is on its way.
	unplacedIsFine bool
	// lost has the members whose share runs elsewhere.
	lost sets.Set[string]
	// scaled has the members in which an autoscaler sets the replicas. It is nil if no autoscaler targets the object.
	scaled sets.Set[string]
	// total is what the hub's replicas become, to follow those of the scaled members. It is 0 while that is not known.
	total int64
	// staging is nil if the plan leaves the stages as they are.
	staging *staging
}

func (s *hubSync) place(ctx context.Context, inItself bool, needed sets.Set[string]) error {
	rules, err := s.placementRules(inItself)
	if err != nil {
		return s.followRecord(ctx, err)
	}
	situation, ready := s.situation(needed)
	if !ready {
		return nil
	}
	selection := rules.Select(situation)
	if wait := s.awaitAdoptable(selection); wait > 0 {
		s.wakeAfter(wait)
		return nil
	}
	next := s.plan(rules, selection)
	s.planKind(&next, rules)
	if next.record.Given, err = s.given(ctx); err != nil {
		return err
	}
	copies, err := s.render(rules, next)
	if err != nil {
		return s.followRecord(ctx, err)
	}
	if decided, err := s.stage(ctx, rules, &next, copies); !decided || err != nil {
		return err
	}
	if newer := s.undone(next, copies); len(newer) > 0 {
		return s.holdNewer(ctx, newer)
	}
	s.stampCopies(next, copies)
	s.holdLeaving(&next, s.awaited(next, selection, copies))
	s.takeTurns(next, copies)
	next.outdated = s.outdated(rules, next)
	next.record.Needs = s.needs(rules, next, copies)
	// The record goes first, so that no copy is ever made that a deletion would not wait for.
	if err := s.writeRecord(ctx, next); err != nil {
		return fmt.Errorf("record the placement: %w", err)
	}
	return s.publish(ctx, s.dispatch(next, copies))
}

// planKind changes the copies of the kinds that are neither divided nor the same in every member as on the hub.
func (s *hubSync) planKind(next *plan, rules placement.Rules) {
	switch s.kind.name {
	case kinds.CronJobs:
		s.planSchedule(next, rules)
	case kinds.DisruptionBudgets:
		s.planDisruptions(next)
	}
}

// given asks the hub which of the values that it may have filled in are the user's, once for each value.
func (s *hubSync) given(ctx context.Context) (map[string]bool, error) {
	given := map[string]bool{}
	var live *kinds.Object
	for _, a := range s.kind.Allocations(s.obj) {
		if was, known := a.Recorded(s.oldRecord); known {
			given[a.Key] = was
			continue
		}
		if live == nil {
			var err error
			if live, err = s.kind.api.Get(ctx, s.key.Namespace, s.key.Name); err != nil {
				return nil, err
			}
		}
		given[a.Key] = a.Given(live)
	}
	return given, nil
}

// render returns each member's copy.
func (s *hubSync) render(rules placement.Rules, next plan) (map[string]*kinds.Object, error) {
	base := s.kind.Copy(s.obj, next.record)
	marker := kinds.Marker{Hub: s.obj, HubID: s.hubID}
	copies := map[string]*kinds.Object{}
	for _, name := range slices.Sorted(maps.Keys(next.adjust)) {
		c, err := s.renderFor(name, base, rules, next, &marker)
		if err != nil {
			return nil, err
		}
		copies[name] = c
	}
	return copies, nil
}

func (s *hubSync) renderFor(member string, base *kinds.Object, rules placement.Rules, next plan, marker *kinds.Marker) (*kinds.Object, error) {
	c, err := overridden(base, rules, s.observed[member].Cluster)
	if err == nil {
		err = s.kind.CheckGrant(base, c)
	}
	if err != nil {
		return nil, fmt.Errorf("the copy for %s: %w", member, err)
	}
	if adjust := next.adjust[member]; adjust != nil {
		adjust(c)
	}
	marker.Mark(c)
	return c, nil
}

// overridden returns a kinds.Draft of the base with the member's overrides applied.
func overridden(base *kinds.Object, rules placement.Rules, member placement.Cluster) (*kinds.Object, error) {
	if !rules.Overrides(member) {
		return kinds.Draft(base), nil
	}
	text, err := json.Marshal(base.Object)
	if err != nil {
		return nil, err
	}
	if text, err = rules.Override(member, text); err != nil {
		return nil, err
	}
	c := &kinds.Object{}
	if err := utiljson.Unmarshal(text, &c.Object); err != nil {
		return nil, err
	}
	return c, kinds.CheckMetadata(c)
}

// needs returns what the copies' pods name. What they named before stays until no old pod is left.
func (s *hubSync) needs(rules placement.Rules, next plan, copies map[string]*kinds.Object) []string {
	if !rules.Dependencies {
		return nil
	}
	needs := sets.New(s.kind.Dependencies(s.obj)...)
	if len(next.untouched) > 0 {
		needs.Insert(s.oldRecord.Needs...)
	}
	for name, want := range copies {
		needs.Insert(s.kind.Dependencies(want)...)
		if have := s.observed[name].copy; have == nil || digestOf(have) != digestOf(want) || !kinds.RolledOut(have) {
			needs.Insert(s.oldRecord.Needs...)
		}
	}
	return sets.List(needs)
}

// writeRecord writes the finalizer and the plan, in one request.
func (s *hubSync) writeRecord(ctx context.Context, next plan) (err error) {
	var scaled string
	if next.scaled != nil {
		text, _ := json.Marshal(struct{ Names []string }{sets.List(next.scaled)}) // Plain fields cannot fail to encode.
		scaled = string(text)
	}
	s.warnOfHubPods()
	before := s.obj
	old, _ := s.storedStages()
	s.obj, err = s.edit(ctx, func(obj *kinds.Object) {
		reconcile.AddFinalizer(obj, v1alpha1.FederationFinalizer)
		reconcile.RemoveFinalizer(obj, handbackFinalizer)
		if s.kind.metadata != nil {
			obj.SetLabels(withEntry(obj.GetLabels(), kinds.HeldLabel, s.heldAs()))
		}
		annotations := withEntry(obj.GetAnnotations(), placement.RecordAnnotation, next.record.String())
		if next.staging != nil {
			annotations = withEntry(annotations, kinds.StagesAnnotation, next.staging.state.String())
		}
		obj.SetAnnotations(withEntry(annotations, kinds.ScaledAnnotation, scaled))
		s.setRevisions(obj)
		if next.total > 0 {
			kinds.SetSpec(obj, "replicas", next.total)
		}
	})
	if err == nil && next.staging != nil {
		s.deliveries.rememberStages(s.key, next.staging.state)
	}
	if err != nil || s.obj == before {
		return err
	}
	loop.Log(ctx).Info("placed", "members", slices.Sorted(maps.Keys(next.record.Members)))
	state, _ := s.storedStages()
	return s.dropVersions(ctx, old, state)
}

// edit changes the object on the hub. change is given a kinds.Draft. After an error it returns the object as it was.
func (s *hubSync) edit(ctx context.Context, change func(*kinds.Object)) (*kinds.Object, error) {
	draft := kinds.Draft(s.obj)
	change(draft)
	if reflect.DeepEqual(draft, s.obj) {
		return s.obj, nil // Edit would find the same, but only after a deep copy.
	}
	edited, err := s.kind.api.Edit(ctx, s.obj, func(obj *kinds.Object) { obj.Object = draft.Object })
	if err != nil {
		return s.obj, err
	}
	return edited, nil
}

// withEntry sets a label or an annotation or, given "", removes it.
func withEntry(entries map[string]string, key, value string) map[string]string {
	if value == "" {
		delete(entries, key)
		return entries
	}
	if entries == nil {
		entries = map[string]string{}
	}
	entries[key] = value
	return entries
}
