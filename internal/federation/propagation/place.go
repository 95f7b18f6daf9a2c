package propagation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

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
	// shapes has the members that are to hold a copy, with what sets it apart from the others, if anything.
	shapes map[string]func(*kinds.Object)
	// lost are those whose share is elsewhere.
	lost sets.Set[string]
	// scaled is nil unless an autoscaler sets the replicas, in these members. They then add up to total, or it is 0.
	scaled sets.Set[string]
	total  int64
}

// firstProbe is how long the first division of an object waits for members that have just joined.
const firstProbe = 3 * time.Second

func (p *pass) place(ctx context.Context, own bool, needed sets.Set[string]) error {
	rules, err := p.rules(own)
	if err != nil {
		return p.freeze(ctx, reasonInvalid, err.Error())
	}
	situation, ready := p.situation(needed)
	if !ready {
		return nil
	}
	next := p.plan(rules, rules.Select(situation))
	if next.record.Given, err = p.given(ctx); err != nil {
		return err
	}
	copies, err := p.render(rules, next)
	if err != nil {
		return p.freeze(ctx, reasonInvalid, err.Error())
	}
	next.record.Needs = p.needs(rules, copies)
	// The record goes first, so that no copy is ever made that a deletion would not wait for.
	if err := p.record(ctx, next); err != nil {
		return fmt.Errorf("record the placement: %w", err)
	}
	return p.publish(ctx, p.dispatch(next, copies))
}

func (p *pass) rules(own bool) (placement.Rules, error) {
	if !own {
		return placement.Rules{Nowhere: true}, nil
	}
	var policy *v1alpha1.PlacementPolicy
	annotations := p.obj.GetAnnotations()
	if name, named := annotations[v1alpha1.PolicyAnnotation]; named {
		namespace, found := policyNamespace(p.key.Namespace), false
		if policy, found = p.policies.Get(namespace, name); !found {
			return placement.Rules{}, fmt.Errorf("annotation %s: there is no PlacementPolicy %q in the namespace %s", v1alpha1.PolicyAnnotation, name, namespace)
		}
	}
	rules, err := placement.Parse(p.kind.resource.Kind, annotations, policy)
	// An object that tolerates a taint needs its namespace there.
	rules.IgnoreTaints = p.kind.name == kinds.Namespaces
	return rules, err
}

// situation returns false if what the plan depends on is about to be known.
func (p *pass) situation(needed sets.Set[string]) (_ placement.Situation, ready bool) {
	s := placement.Situation{Old: p.old, Needed: needed, Now: p.now, Grace: p.FailoverAfter}
	for _, m := range p.world.members {
		s.Sites = append(s.Sites, m.Site)
		if wait := m.noticed.Add(firstProbe).Sub(p.now); !m.probed && wait > 0 && !held(p.obj) && p.kind.Division != kinds.Whole {
			p.wakeAfter(wait)
			return s, false
		}
	}
	if p.kept() {
		s.Needed = needed.Union(sets.KeySet(p.old.Members))
	}
	if p.kind.name == kinds.Autoscalers {
		if _, target := p.world.targetOf(p.obj); target != nil {
			record := recordOf(target)
			s.Within = sets.New(slices.DeleteFunc(slices.Collect(maps.Keys(record.Members)), func(m string) bool { return !record.Holds(m) })...)
			return s, held(target)
		}
	}
	return s, true
}

// given asks the hub which of a Service's allocated values are the user's, once for each value.
func (p *pass) given(ctx context.Context) (map[string]bool, error) {
	if p.kind.name != kinds.Services {
		return nil, nil
	}
	given := map[string]bool{}
	var live *kinds.Object
	for _, a := range kinds.Allocations(p.obj) {
		was, known := p.old.Given[a.Key]
		if !known && live == nil {
			var err error
			if live, err = p.kind.api.Get(ctx, p.key.Namespace, p.key.Name); err != nil {
				return nil, err
			}
		}
		given[a.Key] = was || !known && a.Given(live)
	}
	return given, nil
}

func (p *pass) render(rules placement.Rules, next plan) (map[string]*kinds.Object, error) {
	base, copies := p.kind.Copy(p.obj, next.record), map[string]*kinds.Object{}
	sealer := kinds.Sealer{Hub: p.obj, HubID: p.hubID}
	for _, name := range slices.Sorted(maps.Keys(next.shapes)) {
		c, site := kinds.Draft(base), p.seen[name].Site
		if rules.Overrides(site) {
			text, err := json.Marshal(c.Object)
			if err == nil {
				text, err = rules.Override(site, text)
			}
			if c.Object = nil; err == nil {
				err = utiljson.Unmarshal(text, &c.Object)
			}
			if err == nil {
				err = kinds.CheckMetadata(c)
			}
			if err != nil {
				return nil, fmt.Errorf("the copy for %s: %w", name, err)
			}
		}
		if shape := next.shapes[name]; shape != nil {
			shape(c)
		}
		sealer.Seal(c)
		copies[name] = c
	}
	return copies, nil
}

// needs returns what the copies' pods name. What they named before stays until no old pod is left.
func (p *pass) needs(rules placement.Rules, copies map[string]*kinds.Object) []string {
	if !rules.Dependencies {
		return nil
	}
	needs := sets.New(p.kind.Dependencies(p.obj)...)
	for name, want := range copies {
		needs.Insert(p.kind.Dependencies(want)...)
		if have := p.seen[name].copy; have == nil || digestOf(have) != digestOf(want) || !kinds.RolledOut(have) {
			needs.Insert(p.old.Needs...)
		}
	}
	return sets.List(needs)
}

func digestOf(c *kinds.Object) string { return c.GetAnnotations()[kinds.DigestAnnotation] }

// record writes the finalizer and the plan, in one request.
func (p *pass) record(ctx context.Context, next plan) (err error) {
	var scaled string
	if next.scaled != nil {
		text, _ := json.Marshal(struct{ Names []string }{sets.List(next.scaled)}) // Plain fields cannot fail to encode.
		scaled = string(text)
	}
	before := p.obj
	p.obj, err = p.edit(ctx, func(obj *kinds.Object) {
		reconcile.AddFinalizer(obj, v1alpha1.FederationFinalizer)
		if p.kind.names != nil {
			obj.SetLabels(with(obj.GetLabels(), kinds.HeldLabel, "true"))
		}
		obj.SetAnnotations(with(with(obj.GetAnnotations(), placement.RecordAnnotation, next.record.String()), kinds.ScaledAnnotation, scaled))
		if next.total > 0 {
			kinds.SetSpec(obj, "replicas", next.total)
		}
	})
	if err == nil && p.obj != before {
		loop.Log(ctx).Info("placed", "members", slices.Sorted(maps.Keys(next.record.Members)))
	}
	return err
}

// edit changes the object on the hub, as a kinds.Draft may be. After an error it returns the object as it was.
func (p *pass) edit(ctx context.Context, change func(*kinds.Object)) (*kinds.Object, error) {
	draft := kinds.Draft(p.obj)
	if change(draft); reflect.DeepEqual(draft, p.obj) {
		return p.obj, nil // Edit would find the same, but only after a deep copy.
	}
	edited, err := p.kind.api.Edit(ctx, p.obj, func(obj *kinds.Object) { obj.Object = draft.Object })
	if err != nil {
		return p.obj, err
	}
	return edited, nil
}

// with sets a label or an annotation or, given "", removes it.
func with(entries map[string]string, key, value string) map[string]string {
	if delete(entries, key); value == "" {
		return entries
	}
	if entries == nil {
		entries = map[string]string{}
	}
	entries[key] = value
	return entries
}
