package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/expression"
	"github.com/flyball-io/flyball/internal/composition/openapi"
)

// State is how far a node has come in a run.
type State uint8

// The states.
const (
	// Undecided nodes have not had their turn.
	Undecided State = iota
	// Excluded nodes should have no object.
	Excluded
	// Waiting nodes lack something that they need in order to be rendered or found.
	Waiting
	// Unready nodes have their objects, which do not pass readyWhen.
	Unready
	Ready
	Failed
)

// Outcome is a node's state and, if it is Waiting, Unready or Failed, the cause.
type Outcome struct {
	Node  *Node
	State State
	Cause error

	// tested counts the entries of includeWhen that have been found true.
	tested int
}

// Run is one pass over one instance. Call Next until it gives no step, and Settle each step before the next call.
type Run struct {
	graph    *Graph
	instance *unstructured.Unstructured
	policy   convention.Policy
	// self is the instance as expressions see it.
	self      map[string]any
	variables *expression.Variables
	meter     expression.Meter
	outcomes  map[*Node]*Outcome
	rendered  map[Identity]*Node
	broken    bool
	// preview is set in a run without a cluster.
	preview *Preview
}

// Start begins a pass. The instance must have its defaults, and is not changed.
func (g *Graph) Start(instance *unstructured.Unstructured, policy convention.Policy) *Run {
	r := &Run{graph: g, instance: instance, policy: policy, self: maps.Clone(instance.Object), outcomes: map[*Node]*Outcome{}, rendered: map[Identity]*Node{}}
	r.meter.Limit = g.options.MaxCost
	delete(r.self, "status")
	// A template that copied the record of what was applied would change with every apply.
	if metadata, ok := r.self["metadata"].(map[string]any); ok {
		if annotations, ok := metadata["annotations"].(map[string]any); ok {
			metadata, annotations = maps.Clone(metadata), maps.Clone(annotations)
			delete(annotations, convention.Applied)
			delete(annotations, convention.NodeOrder)
			metadata["annotations"] = annotations
			r.self["metadata"] = metadata
		}
	}
	r.variables = &expression.Variables{Values: map[string]expression.Value{self: expression.ValueOf(r.self, g.self)}}
	for _, n := range g.Nodes {
		r.outcomes[n] = &Outcome{Node: n}
	}
	return r
}

// Outcomes returns those of all nodes, in topological order.
func (r *Run) Outcomes() []Outcome {
	outcomes := make([]Outcome, len(r.graph.Nodes))
	for i, n := range r.graph.Nodes {
		outcomes[i] = *r.outcomes[n]
	}
	return outcomes
}

// Broken reports whether an expression has failed for good. Nothing more should then be written.
func (r *Run) Broken() bool { return r.broken }

// Exhausted reports whether the run has met the limit on the cost of expressions.
func (r *Run) Exhausted() bool { return r.meter.Exhausted() }

// Next returns the nodes whose turn has come. None depends on another, so they may be carried out side by side.
func (r *Run) Next() []*Step {
	var steps []*Step
	for _, n := range r.graph.Nodes {
		o := r.outcomes[n]
		if o.State != Undecided {
			continue
		}
		if admitted := r.admit(o); !admitted {
			continue
		}
		step, err := r.step(n)
		if err != nil {
			r.stop(o, err)
			continue
		}
		steps = append(steps, step)
	}
	return steps
}

// stop leaves the node Waiting if the error is only that something is missing, and otherwise Failed.
func (r *Run) stop(o *Outcome, err error) {
	o.State, o.Cause = Waiting, err
	if !pending(err) {
		o.State = Failed
		r.broken = true
	}
}

// admit reports whether the node is included and its dependencies are ready. If neither can come about in
// this run, it decides the node.
func (r *Run) admit(o *Outcome) bool {
	n := o.Node
	if slices.ContainsFunc(n.DependsOn, func(d *Node) bool { return r.outcomes[d].State == Excluded }) {
		o.State = Excluded
		return false
	}
	for ; o.tested < len(n.includeWhen); o.tested++ {
		f := n.includeWhen[o.tested]
		if !r.allReady(o, f.reads) {
			return false
		}
		included, err := f.test(r.variables, &r.meter)
		switch {
		case pending(err) && r.unknown(f, err):
		case pending(err) && len(f.reads) == 0:
			// The instance is all there is to read, so nothing more will arrive.
			r.stop(o, errors.New(err.Error()))
			return false
		case err != nil:
			r.stop(o, err)
			return false
		case !included:
			o.State = Excluded
			return false
		}
	}
	return r.allReady(o, n.DependsOn)
}

// allReady reports whether all the needed nodes are ready. If not, it sets the outcome to Waiting, but only once all of
// the node's dependencies are decided: until then one of them may yet exclude it.
func (r *Run) allReady(o *Outcome, needed []*Node) bool {
	i := slices.IndexFunc(needed, func(d *Node) bool { return r.outcomes[d].State != Ready })
	if i >= 0 && !slices.ContainsFunc(o.Node.DependsOn, func(d *Node) bool { return r.outcomes[d].State == Undecided }) {
		o.State, o.Cause = Waiting, &Problem{Node: o.Node.ID, Err: fmt.Errorf("waits for %q", needed[i].ID)}
	}
	return i < 0
}

// Settle takes in what became of a step.
func (r *Run) Settle(step *Step, result Result) {
	n := step.Node
	o := r.outcomes[n]
	var live any
	if n.Collection {
		items := make([]any, len(result.Live))
		for i, obj := range result.Live {
			items[i] = obj.Object
		}
		live = items
	} else if len(result.Live) > 0 {
		live = result.Live[0].Object
	}
	if live != nil && (n.External || len(result.Live) == len(step.Objects)) {
		r.variables.Values[n.ID] = expression.ValueOf(live, n.valueSchema())
	}
	switch {
	case result.Failure != nil:
		o.State, o.Cause = Failed, &Problem{Node: n.ID, Err: result.Failure}
	case result.Wait != nil:
		o.State, o.Cause = Waiting, &Problem{Node: n.ID, Err: result.Wait}
	default:
		o.State, o.Cause = r.readiness(n, live)
	}
}

func (n *Node) valueSchema() *openapi.Schema {
	if n.Collection {
		return &openapi.Schema{Type: openapi.List, Elem: n.Schema}
	}
	return n.Schema
}

func (r *Run) readiness(n *Node, live any) (State, error) {
	for _, f := range n.readyWhen {
		subjects := []any{nil}
		if n.Collection && (!n.External || slices.Contains(f.Variables, each)) {
			subjects = live.([]any)
		}
		for _, subject := range subjects {
			bind := func(whole, item *openapi.Schema) *expression.Variables {
				return &expression.Variables{Values: map[string]expression.Value{n.ID: expression.ValueOf(live, whole), each: expression.ValueOf(subject, item)}}
			}
			// kro tests the raw JSON. If that fails, the test is repeated on values of the types that it was checked with.
			ready, err := f.test(bind(nil, nil), &r.meter)
			if err != nil {
				ready, err = f.test(bind(n.valueSchema(), n.Schema), &r.meter)
			}
			switch {
			case pending(err):
				return Unready, err
			case err != nil:
				r.broken = true
				return Failed, err
			case !ready:
				return Unready, &Problem{Node: n.ID, Path: f.path, Err: fmt.Errorf("%s is false", f.Source)}
			}
		}
	}
	return Ready, nil
}
