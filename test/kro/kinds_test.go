package kro

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flyball-io/flyball/internal/cli/render/offline"
	"github.com/flyball-io/flyball/internal/composition/openapi"
	"github.com/flyball-io/flyball/test/testbed"
)

// TestBuiltinKinds holds what `flyball render` knows without a cluster against what an API server publishes.
func TestBuiltinKinds(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	paths, err := bed.Client.Discovery().OpenAPIV3().Paths()
	testbed.Must(t, err)
	documents, checked := map[string]*openapi.Document{}, 0
	for _, api := range bed.Discover(t).APIs {
		path := "apis/" + api.GroupVersion().String()
		if api.Group == "" {
			path = "api/v1"
		}
		if !api.Can("list") || api.Group == "kro.run" || api.Group == "internal.kro.run" || api.Group == "metrics.k8s.io" {
			continue
		}
		known, ok := offline.Builtin(api.GroupVersionKind())
		if !ok || known.Resource != api.Resource {
			t.Errorf("got %#v, want %#v", known.Resource, api.Resource)
		}
		if api.Kind == "APIService" {
			continue
		}
		if documents[path] == nil {
			text, err := paths[path].Schema(runtime.ContentTypeJSON)
			testbed.Must(t, err)
			documents[path], err = openapi.Parse(text)
			testbed.Must(t, err)
		}
		published, _ := documents[path].Kind(api.GroupVersionKind())
		compareSchemas(t, api.Kind, known.Schema, published)
		checked++
	}
	if checked < 50 {
		t.Errorf("only %d kinds were compared", checked)
	}
}

func compareSchemas(t *testing.T, path string, got, want *openapi.Schema) {
	if got.Is() != want.Is() || got != nil && want != nil && len(got.Fields) != len(want.Fields) {
		t.Errorf("%s: got %+v, want %+v", path, got, want)
		return
	}
	if got == nil || want == nil {
		return
	}
	compareSchemas(t, path+"[]", got.Elem, want.Elem)
	for key, field := range want.Fields {
		compareSchemas(t, path+"."+key, got.Fields[key], field)
	}
}
