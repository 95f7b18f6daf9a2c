package instance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// sideBySide is how many requests one instance has in flight.
const sideBySide = 8

// child is one rendered object on its way through a pass.
type child struct {
	node     *graph.Node
	manifest object
	// live is the object if it exists and is the instance's.
	live object
	// due says that it has to be applied, and reshaped that the manifest may have other fields than last time.
	due, reshaped bool
	// At most one of these says why it is not in place. No new try mends a refusal.
	wait, refusal, failure error
}

func (c *child) String() string {
	return c.node.Describe(c.manifest.GetNamespace(), c.manifest.GetName())
}

var errTerminating = errors.New("is being deleted")

// carryOut reads or applies the objects of nodes that don't depend on each other.
func (p *pass) carryOut(ctx context.Context, steps []*graph.Step, expected []string) error {
	results, children := make([]graph.Result, len(steps)), make([][]*child, len(steps))
	var due []*child
	for i, step := range steps {
		if step.Node.External {
			results[i] = p.read(ctx, step)
		} else {
			children[i], results[i].Failure = p.compare(step)
		}
		for _, c := range children[i] {
			if c.due {
				due = append(due, c)
			}
		}
	}
	// Only now, so that all the watches start together.
	if slices.ContainsFunc(results, func(r graph.Result) bool { return errors.Is(r.Failure, errNotYet) }) {
		return errNotYet
	}
	if err := p.applyAll(ctx, due, expected); err != nil {
		return err
	}
	for i, step := range steps {
		result := results[i]
		for _, c := range children[i] {
			if c.live != nil {
				result.Live = append(result.Live, c.live)
			}
			result.Wait, result.Failure = cmp.Or(result.Wait, c.wait), cmp.Or(result.Failure, c.failure, c.refusal)
		}
		p.run.Settle(step, result)
	}
	return nil
}

// compare finds the step's objects in the cache, and decides which need an apply.
func (p *pass) compare(step *graph.Step) ([]*child, error) {
	n := step.Node
	view, err := p.children(n.Resource)
	if err != nil {
		return nil, err
	}
	writing := !p.suspended && !p.run.Broken()
	var children []*child
	for _, manifest := range step.Objects {
		c, id := &child{node: n, manifest: manifest}, graph.IdentityOf(manifest)
		children = append(children, c)
		p.rendered.Insert(id)
		last, known := p.memory.children[id]
		live, exists := view.Get(id.Namespace, id.Name)
		if exists && setOf(live) != p.set {
			// Once the other instance lets go of it, this one may have it.
			_, _ = p.want(n.Resource, kind.Scope{Labels: convention.PartOf}, topic{namespace: id.Namespace, name: id.Name}, graph.Reference{})
		}
		switch {
		case exists && !p.admissible(c, live):
		case exists:
			now := appliedOf(manifest, live, n.Schema)
			c.due, c.reshaped = !p.memory.unchanged(id, now) && writing, now.fields != last.fields
		case writing:
			c.due, c.reshaped = true, known
		default:
			c.wait = fmt.Errorf("%s does not exist", c)
		}
	}
	return children, nil
}

// admissible reports whether the manifest may be applied to the object that has its name. If not, the child says why.
func (p *pass) admissible(c *child, live object) bool {
	switch set := setOf(live); {
	case set != "" && set != p.set:
		c.refusal = fmt.Errorf("%s belongs to a different ApplySet, %s", c, set)
	case set == "" && !p.policy.Adopts(c.manifest):
		// Such an object is in no watch, so only another try can find it gone.
		c.failure = fmt.Errorf("%s exists, and %s is %q", c, convention.AdoptionPolicy, convention.Refuse)
	case live.GetDeletionTimestamp() != nil && set == "":
		c.failure = fmt.Errorf("%s exists and %w", c, errTerminating)
	case live.GetDeletionTimestamp() != nil:
		c.live, c.wait = live, fmt.Errorf("%s %w", c, errTerminating)
	default:
		c.live = live
		return true
	}
	return false
}

// applyAll first makes sure that the instance's annotations allow for the applies, in case they are the pass's last writes.
func (p *pass) applyAll(ctx context.Context, due []*child, expected []string) error {
	if len(due) == 0 {
		return nil
	}
	inv, record := inventoryOf(p.instance), p.instance.GetAnnotations()[convention.Applied]
	mustSave := !p.managed()
	for _, c := range due {
		id := graph.IdentityOf(c.manifest)
		if c.reshaped && strings.HasPrefix(record, p.stamp) {
			record, mustSave = "", true
		}
		mustSave = mustSave || !inv.covers(id)
		inv.add(id)
	}
	if mustSave {
		inv.kinds.Insert(expected...)
		if err := p.save(ctx, inv, record); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for _, c := range due {
		group.Go(func() error {
			p.apply(ctx, c)
			return nil
		})
	}
	_ = group.Wait()
	var stale error
	for _, c := range due {
		id := graph.IdentityOf(c.manifest)
		switch {
		case apierrors.IsConflict(c.failure):
			stale = c.failure
		case c.failure != nil && len(p.failed) < mostCauses:
			p.failed = append(p.failed, c.failure)
		}
		if cmp.Or(c.failure, c.refusal, c.wait) == nil {
			p.memory.children[id] = appliedOf(c.manifest, c.live, c.node.Schema)
			p.memory.strangers.Delete(c.live.GetUID())
		} else {
			// It may have taken effect, so no earlier digest counts.
			p.memory.children[id] = applied{uid: p.memory.children[id].uid, fields: appliedOf(c.manifest, c.manifest, c.node.Schema).fields}
		}
	}
	return stale
}

func (p *pass) apply(ctx context.Context, c *child) {
	api := client.For(p.actor, kind.Unstructured(c.node.Resource))
	send := func(precondition, value string) (object, error) {
		config, metadata := maps.Clone(c.manifest.Object), maps.Clone(c.manifest.Object["metadata"].(map[string]any))
		config["metadata"], metadata[precondition] = metadata, value
		data, err := json.Marshal(config)
		if err != nil {
			return nil, err
		}
		return api.Apply(ctx, cmp.Or(c.live, c.manifest), convention.FieldManager, data)
	}
	before := c.live
	var answer object
	var err error
	if before != nil {
		answer, err = send("uid", string(before.GetUID()))
	} else if answer, err = send("resourceVersion", "1"); apierrors.IsConflict(err) {
		// No object has version 1, so that apply could only create. The name is taken, and the cache doesn't show by what.
		var live object
		if live, err = api.Get(ctx, c.manifest.GetNamespace(), c.manifest.GetName()); err == nil {
			if !p.admissible(c, live) {
				if c.refusal != nil {
					c.failure, c.refusal = c.refusal, nil
				}
				return
			}
			answer, err = send("resourceVersion", live.GetResourceVersion())
		}
	}
	if err != nil {
		c.live, c.failure = before, fmt.Errorf("apply %s: %w", c, discreet(err, c.node.Secret, c.node.SecretName))
		return
	}
	if answer != c.live && answer != c.manifest {
		// As in the cache, so that expressions see the same either way.
		answer.SetManagedFields(nil)
	}
	if c.live = answer; before == nil || before.GetResourceVersion() != answer.GetResourceVersion() {
		loop.Log(ctx).Info("applied child", "node", c.node.ID, "child", c.String())
	}
}
