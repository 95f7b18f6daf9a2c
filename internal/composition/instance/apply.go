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

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// requestsAtOnce is how many requests one instance has in flight.
const requestsAtOnce = 8

// child is one rendered object on its way through a pass.
type child struct {
	node     *graph.Node
	manifest object
	// live is the object if it exists and is the instance's.
	live object
	// due says that it has to be applied, and reshaped that the manifest may have other fields than last time.
	due, reshaped bool
	// At most one of these says why the child is not in place. A failure is tried again; a refusal waits for a change.
	wait, refusal, failure error
}

func (c *child) String() string {
	return c.node.Describe(c.manifest.GetNamespace(), c.manifest.GetName())
}

// inPlace reports whether nothing has stood in the child's way so far.
func (c *child) inPlace() bool { return cmp.Or(c.wait, c.refusal, c.failure) == nil }

var errTerminating = errors.New("is being deleted")

// carryOut reads or applies the objects of nodes that don't depend on each other.
func (p *pass) carryOut(ctx context.Context, steps []*graph.Step, expected []string) error {
	results := make([]graph.Result, len(steps))
	children := make([][]*child, len(steps))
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
	// This is checked after the loop, so that the watches of all the steps start together.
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
			result.Wait = cmp.Or(result.Wait, c.wait)
			result.Failure = cmp.Or(result.Failure, c.failure, c.refusal)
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
		c := &child{node: n, manifest: manifest}
		id := graph.IdentityOf(manifest)
		children = append(children, c)
		p.rendered.Insert(id)
		last, known := p.memory.children[id]
		live, exists := view.Get(id.Namespace, id.Name)
		if exists && setOf(live) != p.set {
			// Once the other instance lets go of it, this one may have it.
			_, _ = p.want(n.Resource, kind.Scope{Labels: convention.PartOf}, topic{namespace: id.Namespace, name: id.Name}, graph.Reference{})
		}
		switch {
		case exists:
			p.claimLive(c, live)
			if c.inPlace() {
				now := appliedOf(manifest, live, n.Schema)
				unchanged := p.memory.unchanged(id, now)
				c.due = writing && !unchanged
				c.reshaped = now.fields != last.fields
			}
		case writing:
			c.due = true
			c.reshaped = known
		default:
			c.wait = fmt.Errorf("%s does not exist", c)
		}
	}
	return children, nil
}

// claimLive gives the child the object that has its name, or notes why the manifest must not be applied to that.
func (p *pass) claimLive(c *child, live object) {
	switch set := setOf(live); {
	case set != "" && set != p.set:
		c.refusal = fmt.Errorf("%s belongs to a different ApplySet, %s", c, set)
	case set == "" && !p.policy.Adopts(c.manifest):
		// Such an object is in no watch, so only another try can find it gone.
		c.failure = fmt.Errorf("%s exists, and %s is %q", c, convention.AdoptionPolicy, convention.Refuse)
	case live.GetDeletionTimestamp() != nil && set == "":
		c.failure = fmt.Errorf("%s exists and %w", c, errTerminating)
	case live.GetDeletionTimestamp() != nil:
		c.live = live
		c.wait = fmt.Errorf("%s %w", c, errTerminating)
	default:
		c.live = live
	}
}

// applyAll first makes sure that the instance's annotations allow for the applies, in case they are the pass's last writes.
func (p *pass) applyAll(ctx context.Context, due []*child, expected []string) error {
	if len(due) == 0 {
		return nil
	}
	inv := inventoryOf(p.instance)
	record := p.instance.GetAnnotations()[convention.Applied]
	mustSave := !p.managed()
	for _, c := range due {
		id := graph.IdentityOf(c.manifest)
		if c.reshaped && strings.HasPrefix(record, p.stamp) {
			record = ""
			mustSave = true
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
	reconcile.FanOut(requestsAtOnce, due, func(c *child) error {
		p.apply(ctx, c)
		return nil // The child holds its own error.
	})
	var stale error
	for _, c := range due {
		id := graph.IdentityOf(c.manifest)
		switch {
		case apierrors.IsConflict(c.failure):
			stale = c.failure
		case c.failure != nil && len(p.failed) < mostCauses:
			p.failed = append(p.failed, c.failure)
		}
		if c.inPlace() {
			p.memory.children[id] = appliedOf(c.manifest, c.live, c.node.Schema)
			p.memory.notChildren.Delete(c.live.GetUID())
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
		metadata := maps.Clone(c.manifest.Object["metadata"].(map[string]any))
		metadata[precondition] = value
		config := maps.Clone(c.manifest.Object)
		config["metadata"] = metadata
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
	} else {
		// No object has version 1, so this apply can only create.
		answer, err = send("resourceVersion", "1")
	}
	if before == nil && apierrors.IsConflict(err) {
		// The name is taken, by an object that the cache does not show.
		var live object
		live, err = api.Get(ctx, c.manifest.GetNamespace(), c.manifest.GetName())
		if err == nil {
			p.claimLive(c, live)
			if c.refusal != nil {
				// No watch may tell when that object changes, so the apply has to be tried again.
				c.failure, c.refusal = c.refusal, nil
			}
			if !c.inPlace() {
				return
			}
			answer, err = send("resourceVersion", live.GetResourceVersion())
		}
	}
	if err != nil {
		c.live = before
		c.failure = fmt.Errorf("apply %s: %w", c, redact(err, c.node.Secret, c.node.SecretName))
		return
	}
	if answer != c.live && answer != c.manifest {
		// As in the cache, so that expressions see the same either way.
		answer.SetManagedFields(nil)
	}
	c.live = answer
	if before == nil || before.GetResourceVersion() != answer.GetResourceVersion() {
		loop.Log(ctx).Info("applied child", "node", c.node.ID, "child", c.String())
	}
}
