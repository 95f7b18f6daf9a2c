package why

import (
	"context"
	"errors"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/kindname"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/composition/compiler"
	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/composition/openapi"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// definitionName returns the label that ties an instance to its definition, or "" for any other object.
func (r *reader) definitionName(ctx context.Context, obj object, resource kind.Resource) string {
	if !kindname.Custom(resource.Group) {
		return ""
	}
	if labels := obj.GetLabels(); labels[convention.SetID] != "" && labels[convention.DefinitionName] != "" {
		return labels[convention.DefinitionName]
	}
	// An instance that no controller has seen has no labels yet.
	crd, err := r.fetch(ctx, kind.CustomResourceDefinition.Metadata().Source(), "", resource.String())
	if err != nil || !convention.Generated(crd) {
		return ""
	}
	return crd.GetLabels()[convention.DefinitionName]
}

// instance runs the graph over what exists, so that the answer does not depend on how a controller words its conditions.
func (r *reader) instance(ctx context.Context, obj object, definition string) diagnosis.Finding {
	ref := diagnosis.Ref{Group: convention.Definition.Source().Group, Kind: convention.Definition.Source().Kind, Name: definition}
	d, history, err := r.revisions(ctx, ref)
	if apierrors.IsNotFound(err) {
		return diagnosis.InstanceWithoutGraph(obj, diagnosis.Missing(ref), diagnosis.SearchResult{})
	}
	if err != nil {
		return r.runGraph(ctx, obj, ref, kro.DefinitionSpec{}, err)
	}
	spec, found := specOf(obj, d, history)
	if !found {
		return diagnosis.WithoutRevision(obj)
	}
	return diagnosis.InRollout(r.runGraph(ctx, obj, ref, spec, nil), obj, d, history)
}

// runGraph judges an instance by the spec that it follows, or by its children if err says why that is not known.
func (r *reader) runGraph(ctx context.Context, obj object, ref diagnosis.Ref, spec kro.DefinitionSpec, err error) diagnosis.Finding {
	if f, current := diagnosis.InstanceStatus(obj); !current {
		return f
	}
	var g *graph.Graph
	if err == nil {
		// The controller's settings are not in the API. It has accepted the definition, so nothing is refused here.
		g, err = graph.Compile(spec, resolver{ctx, r}, graph.Options{AllowOmit: true, MaxCollectionSize: mostListed, MaxDimensions: graph.MaxDepth})
	}
	if err != nil {
		return diagnosis.InstanceWithoutGraph(obj, diagnosis.Unread("", err).Of(ref), r.children(ctx, obj))
	}
	run := g.Start(obj, convention.Policy{})
	seen := map[*graph.Node]diagnosis.Node{}
	for steps := run.Next(); len(steps) > 0; steps = run.Next() {
		for _, step := range steps {
			n := r.observe(ctx, obj, step)
			result := graph.Result{Live: n.Live, Failure: n.Unread}
			if n.Absent.Name != "" {
				result.Wait = errors.New("an object is absent")
			}
			seen[step.Node] = n
			run.Settle(step, result)
		}
	}
	var nodes []diagnosis.Node
	for _, outcome := range run.Outcomes() {
		n := seen[outcome.Node]
		n.Outcome = outcome
		nodes = append(nodes, n)
	}
	return diagnosis.Instance(obj, nodes)
}

// observe reads a step's objects whole, Secrets too, because expressions may depend on any field.
func (r *reader) observe(ctx context.Context, instance object, step *graph.Step) diagnosis.Node {
	n := diagnosis.Node{Rendered: step.Objects}
	source := kind.Source{Resource: step.Node.Resource, Form: kind.Untyped}
	if selector := step.Reference.Selector; selector != nil {
		source.Namespace, source.Labels = step.Reference.Namespace, selector.String()
		n.Live, n.Unread = r.list(ctx, source)
		return n
	}
	var wanted []diagnosis.Ref
	for _, obj := range step.Objects {
		wanted = append(wanted, diagnosis.RefOf(obj))
	}
	if step.Node.External {
		wanted = []diagnosis.Ref{{Group: source.Group, Kind: source.Kind, Namespace: step.Reference.Namespace, Name: step.Reference.Name}}
	}
	listed := map[diagnosis.Ref]object{}
	if len(wanted) > 1 {
		source.Namespace, source.Labels = wanted[0].Namespace, setSelector(instance)
		objects, _ := r.list(ctx, source) // What this misses is read by name.
		for _, obj := range objects {
			listed[diagnosis.RefOf(obj)] = obj
		}
	}
	for _, ref := range wanted {
		obj := listed[ref]
		if obj == nil {
			obj, n.Unread = r.fetch(ctx, source, ref.Namespace, ref.Name)
		}
		if apierrors.IsNotFound(n.Unread) {
			n.Absent = ref
			n.Unread = nil
		}
		if obj == nil {
			break
		}
		n.Live = append(n.Live, obj)
	}
	return n
}

func setSelector(instance object) string {
	return convention.PartOf + "=" + convention.ApplySetID(instance, instance.GroupVersionKind().GroupKind())
}

// children finds an instance's children without its graph, from the kinds and namespaces that it records.
func (r *reader) children(ctx context.Context, instance object) diagnosis.SearchResult {
	recorded := func(key string) []string {
		return convention.SplitList(instance.GetAnnotations()[key])
	}
	var sources []kind.Source
	unlisted := map[string]error{}
	for _, name := range recorded(convention.SetKinds) {
		resource, err := r.resource(schema.ParseGroupKind(name))
		if err != nil {
			if !apierrors.IsNotFound(err) {
				unlisted[name] = err
			}
			continue
		}
		namespaces := []string{instance.GetNamespace()}
		if resource.Namespaced && instance.GetNamespace() != "" {
			namespaces = append(namespaces, recorded(convention.SetNamespaces)...)
		}
		for _, namespace := range namespaces {
			sources = append(sources, kind.Source{Resource: resource, Form: kind.MetadataOnly, Namespace: namespace, Labels: setSelector(instance)})
		}
	}
	remains := r.search(ctx, sources, func(child object) bool { return instance.GetDeletionTimestamp() == nil || !convention.Kept(child) })
	maps.Copy(remains.Unlisted, unlisted)
	return remains
}

// described is a group version's OpenAPI, which anyone may read.
type described struct {
	document *openapi.Document
	err      error
}

type resolver struct {
	ctx context.Context
	*reader
}

func (r resolver) Resolve(gvk schema.GroupVersionKind) (graph.Kind, error) {
	api, ok := r.served.Kind(gvk.GroupKind())
	if !ok || !r.served.Serves(api.At(gvk.Version)) {
		return graph.Kind{}, graph.ErrNotServed
	}
	d, fetched := r.schemas[gvk.GroupVersion()]
	if !fetched {
		d.document, d.err = compiler.OpenAPI(r.ctx, r.conn, gvk.GroupVersion())
		r.schemas[gvk.GroupVersion()] = d
	}
	if d.err != nil {
		return graph.Kind{}, d.err
	}
	s, _ := d.document.Kind(gvk) // Without a schema nothing is checked.
	return graph.Kind{Resource: api.At(gvk.Version), Schema: s}, nil
}
