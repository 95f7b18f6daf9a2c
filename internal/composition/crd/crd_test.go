package crd

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/schema"
)

func build(t *testing.T, spec string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(spec), &fields); err != nil {
		t.Fatal(err)
	}
	props, faults := schema.Build(fields, nil)
	if faults != nil {
		t.Fatal(faults)
	}
	return New(kro.Schema{Kind: "Thing", APIVersion: "v1"}, props, nil)
}

func TestPlurals(t *testing.T) {
	for kind, want := range map[string]string{"WebApp": "webapps", "Policy": "policies", "Ingress": "ingresses", "Person": "people"} {
		if got := Resource(kro.Schema{Kind: kind}).String(); got != want+".kro.run" {
			t.Errorf("%s gives %s, want %s", kind, got, want)
		}
	}
}

func TestBreaking(t *testing.T) {
	tests := []struct{ old, next, want string }{
		{`{a: string}`, `{b: string}`, "spec.a: removed"},
		{`{a: "[]string"}`, `{a: "[]integer"}`, "spec.a[*]: was of type string, and would be integer"},
		{`{a: "map[string]string"}`, `{a: "map[string]float"}`, "spec.a[*]: was of type string, and would be number"},
		{`{a: "map[string]string"}`, `{a: {b: string}}`, "spec.a: is no longer a map"},
		{`{a: string}`, `{a: string | required=true default=x}`, "spec.a: made required"},
		{`{}`, `{a: string | required=true}`, "spec.a: is new and required, and has no default"},
		{`{a: string | required=true default=x}`, `{a: string | required=true}`, "spec.a: is required, and its default was removed"},
		{`{a: 'string | enum="x,y"'}`, `{a: 'string | enum="y,z"'}`, `spec.a: enum value "x" removed`},
		{`{a: string | maxLength=3}`, `{a: string | maxLength=2 pattern=x}`, "spec.a: pattern added or changed; spec.a: maxLength added or tightened"},
		{`{a: integer}`, `{a: integer | minimum=0}`, "spec.a: minimum added or tightened"},

		{`{}`, `{a: string, b: string | required=true default=x}`, ""},
		{`{a: string | required=true pattern=x minLength=2 enum=x}`, `{a: string | minLength=1 default=y}`, ""},
		{`{a: string}`, `{a: string | immutable=true enum=x}`, ""},
		{`{a: "map[string]string"}`, `{a: object}`, ""},
	}
	for _, tt := range tests {
		old, next := build(t, tt.old), build(t, tt.next)
		if got := strings.Join(Breaking(old, next), "; "); got != tt.want || Same(old, next) {
			t.Errorf("from %s to %s: got %q and same: %t, want %q", tt.old, tt.next, got, Same(old, next), tt.want)
		}
	}
}

func TestSameIgnoresOrderAndSpelling(t *testing.T) {
	const spec = `{a: string | required=true, b: 'object | required=true default={"x": 1.0, "w": 2}'}`
	stored := build(t, strings.Replace(spec, `{"x": 1.0, "w": 2}`, `{"w":2,"x":1}`, 1))
	required := stored.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Required
	required[0], required[1] = required[1], required[0]
	if !Same(stored, build(t, spec)) {
		t.Error("they differ")
	}
}
