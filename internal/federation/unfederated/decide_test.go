package unfederated

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

func TestExplain(t *testing.T) {
	const widgets = "widgets.example.com"
	for _, tt := range []struct {
		name, resource, label, namespace, namespaceLabel string
		dedicated, controlled                            bool
		want                                             string
	}{
		{name: "a labelled object of another kind", resource: widgets, label: "true", want: "--federate=" + widgets},
		{name: "an unlabelled one", resource: widgets, namespaceLabel: "true"},
		{name: "one in a namespace that takes all", resource: widgets, namespaceLabel: "all", want: "--federate"},
		{name: "one that opts out there", resource: widgets, label: "false", namespaceLabel: "all"},
		{name: "one on a dedicated hub", resource: widgets, dedicated: true, want: "--federate"},
		{name: "one in the hub's own namespace", resource: widgets, dedicated: true, namespace: "kube-system"},
		{name: "a controller's child", resource: widgets, label: "true", controlled: true},
		{name: "a tool's object", resource: "helmreleases.helm.toolkit.fluxcd.io", dedicated: true},
		{name: "a pod", resource: pods, label: "true", want: "make it a Job"},
		{name: "a federated kind", resource: kinds.ConfigMaps, label: "true"},
		{name: "a misspelt label", resource: kinds.ConfigMaps, label: "True", want: `it is "True"`},
		{name: "all, outside a Namespace", resource: kinds.ConfigMaps, label: "all", want: `it is "all"`},
	} {
		s := Settings{Federated: []string{kinds.ConfigMaps}, Dedicated: tt.dedicated, HubOnly: func(name string) bool { return name == "kube-system" }}
		obj := &metav1.ObjectMeta{Namespace: tt.namespace, Name: "x", OwnerReferences: []metav1.OwnerReference{{Controller: &tt.controlled}}}
		if tt.label != "" {
			metav1.SetMetaDataLabel(obj, v1alpha1.FederateLabel, tt.label)
		}
		r := kind.Resource{GroupVersionResource: schema.ParseGroupResource(tt.resource).WithVersion("v1"), Namespaced: true}
		if got := s.explain(r, obj, tt.namespaceLabel); (got == "") != (tt.want == "") || !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}
