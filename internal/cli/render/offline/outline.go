package offline

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/crd"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Outline compiles a definition for its nodes and their dependencies alone, and so can do without the schemas of some kinds.
func (l *Library) Outline(d *Definition) (*graph.Graph, error) {
	spec := d.Spec
	spec.Schema.Status = nil
	spec.Resources = slices.Clone(spec.Resources)
	kinds := guesses{}
	var unknown []schema.GroupVersionKind
	for i, r := range spec.Resources {
		// Readiness adds no dependency, and would need a type.
		spec.Resources[i].ReadyWhen = nil
		gvk, err := graph.KindIn(r)
		if _, seen := kinds[gvk]; seen || err != nil {
			continue
		}
		kinds[gvk], err = l.Resolve(gvk)
		if err != nil {
			namespaced := crd.Resource(spec.Schema).Namespaced || slices.ContainsFunc(spec.Resources, func(r kro.Resource) bool { return namesNamespace(r, gvk) })
			kinds[gvk] = graph.Kind{Resource: kind.Resource{GroupVersionResource: gvk.GroupVersion().WithResource(""), Kind: gvk.Kind, Namespaced: namespaced}}
			unknown = append(unknown, gvk)
		}
	}
	g, err := graph.Compile(spec, kinds, l.options)
	switch {
	case err == nil:
		return g, nil
	case len(unknown) > 0:
		err = fmt.Errorf("%w (it has %w)", err, unknownKinds(unknown))
	}
	return nil, d.source.Fault(err)
}

type guesses map[schema.GroupVersionKind]graph.Kind

func (g guesses) Resolve(gvk schema.GroupVersionKind) (graph.Kind, error) { return g[gvk], nil }

func namesNamespace(r kro.Resource, gvk schema.GroupVersionKind) bool {
	if own, _ := graph.KindIn(r); own != gvk {
		return false
	}
	if r.ExternalRef != nil {
		return r.ExternalRef.Metadata.Namespace != ""
	}
	var template struct{ Metadata struct{ Namespace string } }
	_ = json.Unmarshal(r.Template.Raw, &template) // The compiler reports what is not text.
	return template.Metadata.Namespace != ""
}
