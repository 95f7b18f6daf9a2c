package rights

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

type builtIn struct{}

func (builtIn) Resolve(gvk schema.GroupVersionKind) (graph.Kind, error) {
	if gvk.Group == "kro.run" {
		return graph.Kind{}, graph.ErrNotServed
	}
	return graph.Kind{Resource: kind.Resource{GroupVersionResource: gvk.GroupVersion().WithResource(strings.ToLower(gvk.Kind) + "s"), Kind: gvk.Kind}}, nil
}

func TestFor(t *testing.T) {
	var definitions []*kro.ResourceGraphDefinition
	err := yaml.UnmarshalStrict([]byte(`
- spec:
    schema: {kind: Outer, apiVersion: v1}
    resources:
    - {id: a, template: {apiVersion: kro.run/v1, kind: Inner}}
    - {id: b, externalRef: {apiVersion: v1, kind: Node, metadata: {name: a}}}
    - {id: c, template: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: view}}}
- metadata: {annotations: {flyball.io/service-account: deployer}}
  spec:
    schema: {kind: Inner, apiVersion: v1}
    resources:
    - {id: a, template: {apiVersion: v1, kind: Service}}
    - {id: b, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: a}}}`), &definitions)
	if err != nil {
		t.Fatal(err)
	}
	least, err := For(definitions, builtIn{}, convention.Accounts{})
	if err != nil {
		t.Fatal(err)
	}
	want := "[list, watch nodes list, watch secrets impersonate serviceaccounts named deployer list, watch services " +
		"create, delete, get, list, patch, watch inners.kro.run update inners.kro.run/status list, patch, watch outers.kro.run update outers.kro.run/status " +
		"bind clusterroles.rbac.authorization.k8s.io named view create, delete, get, list, patch, watch rolebindings.rbac.authorization.k8s.io] " +
		"map[deployer:[get secrets create, delete, get, patch services]]"
	if got := fmt.Sprint(least.Controller, least.Accounts); got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
	if _, err := For(definitions[:1], builtIn{}, convention.Accounts{}); !errors.Is(err, graph.ErrNotServed) {
		t.Errorf("without the inner definition, got %v", err)
	}
}
