package offline

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/composition/openapi"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// clusterScoped is the one fact about a built-in kind that its Go type does not hold.
var clusterScoped = strings.Fields(`APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle
	ComponentStatus CustomResourceDefinition DeviceClass DeviceTaintRule FlowSchema IPAddress IngressClass MutatingAdmissionPolicy
	MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration
	ResourcePoolStatusRequest ResourceSlice RuntimeClass ServiceCIDR StorageClass StorageVersion StorageVersionMigration
	ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`)

var crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// oldestMinor is that of the oldest Kubernetes that flyball runs on.
const oldestMinor = 34

// Builtin describes a kind that Kubernetes itself serves, from its Go type.
func Builtin(gvk schema.GroupVersionKind) (graph.Kind, bool) {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	k := graph.Kind{Resource: kind.Resource{GroupVersionResource: plural, Kind: gvk.Kind, Namespaced: !slices.Contains(clusterScoped, gvk.Kind)}}
	var example any
	switch gvk {
	case kind.APIService.Source().GroupVersionKind():
		return k, true // flyball has no Go type for it, so nothing is checked.
	case crdKind:
		example = &apiextensionsv1.CustomResourceDefinition{}
	default:
		object, err := scheme.Scheme.New(gvk)
		if err != nil || !scheme.Scheme.Recognizes(gvk.GroupVersion().WithKind(gvk.Kind+"List")) {
			return graph.Kind{}, false
		}
		example = object
	}
	if old, ok := example.(interface{ APILifecycleRemoved() (int, int) }); ok {
		if _, minor := old.APILifecycleRemoved(); minor <= oldestMinor {
			return graph.Kind{}, false
		}
	}
	k.Schema = describer{}.describe(reflect.TypeOf(example))
	return k, true
}

// describer remembers the schema of each struct type.
type describer map[reflect.Type]*openapi.Schema

func (d describer) describe(t reflect.Type) *openapi.Schema {
	if t.Kind() == reflect.Pointer {
		return d.describe(t.Elem())
	}
	switch custom := reflect.Zero(t).Interface().(type) {
	case interface{ OpenAPIV3OneOfTypes() []string }:
		return nil
	case declared:
		return describeDeclared(custom)
	}
	switch t.Kind() {
	case reflect.Bool:
		return &openapi.Schema{Type: openapi.Bool}
	case reflect.String:
		return &openapi.Schema{Type: openapi.String}
	case reflect.Float32, reflect.Float64:
		return &openapi.Schema{Type: openapi.Number}
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint32, reflect.Uint64:
		return &openapi.Schema{Type: openapi.Int}
	case reflect.Map:
		return &openapi.Schema{Type: openapi.Map, Elem: d.describe(t.Elem())}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return &openapi.Schema{Type: openapi.Bytes}
		}
		return &openapi.Schema{Type: openapi.List, Elem: d.describe(t.Elem())}
	case reflect.Struct:
		if _, begun := d[t]; !begun {
			// A type that contains itself finds this nil, which stands for any value.
			d[t] = nil
			d[t] = &openapi.Schema{Type: openapi.Object, Fields: d.fields(t)}
		}
		return d[t]
	}
	return nil
}

func (d describer) fields(t reflect.Type) map[string]*openapi.Schema {
	fields := map[string]*openapi.Schema{}
	for field := range t.Fields() {
		switch key, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case key == "" && field.Anonymous:
			maps.Copy(fields, d.fields(field.Type))
		case key != "" && key != "-":
			fields[key] = d.describe(field.Type)
		}
	}
	return fields
}

// declared is a type that is not written as its fields.
type declared interface {
	OpenAPISchemaType() []string
	OpenAPISchemaFormat() string
}

func describeDeclared(t declared) *openapi.Schema {
	switch {
	case t.OpenAPISchemaFormat() == "date-time":
		return &openapi.Schema{Type: openapi.Timestamp}
	case slices.Equal(t.OpenAPISchemaType(), []string{"string"}):
		return &openapi.Schema{Type: openapi.String}
	}
	return nil
}
