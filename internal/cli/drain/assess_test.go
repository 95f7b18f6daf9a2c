package drain

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/inventory"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

func TestAssess(t *testing.T) {
	const (
		deployments = "deployments.apps"
		shared      = `{members: {a: {replicas: 2}, b: {replicas: 2}}}`
		inUse       = `{members: {a: {leaving: true, stays: pods}, b: {}}}`
	)
	for name, tt := range map[string]struct {
		// records are by resource.
		records         map[string]string
		policy, unready string
		want            string
	}{
		"another member takes it": {records: map[string]string{deployments: shared}, want: "moves: it is to be left to b"},
		"it is not in the member": {records: map[string]string{deployments: `{members: {b: {}}}`, kinds.Namespaces: shared}},
		"the other is not ready":  {records: map[string]string{deployments: shared}, unready: "b", want: "stuck: " + nowhere},
		"the member is not ready": {
			records: map[string]string{deployments: `{members: {a: {leaving: true}}}`}, unready: "a",
			want: "stuck: the member is not ready, and the copy is removed only when it is",
		},
		"the other has a limit": {
			records: map[string]string{deployments: shared}, policy: `{clusters: [{name: a}, {name: b, maxReplicas: 3}]}`,
			want: "stuck: no other member has room for 1 of its replicas",
		},
		"the taint is tolerated": {
			records: map[string]string{deployments: shared}, policy: `{tolerations: [{key: flyball.io/drain}]}`, want: "stays: its policy tolerates the taint",
		},
		"a claim":                {records: map[string]string{kinds.Claims: shared}, want: "stays: " + holdsData},
		"a claim that may go":    {records: map[string]string{kinds.Claims: shared}, policy: `{deleteData: true}`, want: "moves: it is to be left to b"},
		"a Job is waited for":    {records: map[string]string{kinds.Jobs: shared}, want: "moves: a Job cannot move, so its part runs to its end"},
		"a Secret is waited for": {records: map[string]string{kinds.Secrets: inUse}, want: "moves: " + neededHere},
		"but not beside pods that remain": {
			records: map[string]string{deployments: `{members: {a: {leaving: true, stays: nowhere}}}`, kinds.Secrets: inUse},
			want:    "stuck: " + nowhere + "; stays: pods that remain may need it",
		},
		"an ended Job keeps nothing": {
			records: map[string]string{kinds.Jobs: `{members: {a: {ended: Complete}}}`, kinds.Secrets: inUse},
			want:    "stays: " + jobEnded + "; moves: " + neededHere,
		},
	} {
		t.Run(name, func(t *testing.T) {
			policy := &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "p"}}
			if err := yaml.UnmarshalStrict([]byte(tt.policy), &policy.Spec); err != nil {
				t.Fatal(err)
			}
			state := hubState{policies: []*v1alpha1.PlacementPolicy{policy}}
			for _, name := range []string{"a", "b"} {
				cluster := &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
				if name != tt.unready {
					cluster.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ClusterReady, Status: metav1.ConditionTrue}}
				}
				state.clusters = append(state.clusters, cluster)
			}
			for resource, text := range tt.records {
				var record placement.Record
				if err := yaml.UnmarshalStrict([]byte(text), &record); err != nil {
					t.Fatal(err)
				}
				meta := metav1.ObjectMeta{Namespace: "shop", Name: "x", Annotations: map[string]string{v1alpha1.PolicyAnnotation: "p"}}
				state.objects = append(state.objects, placed{record: record, Object: inventory.Object{
					Object:   &metav1.PartialObjectMetadata{ObjectMeta: meta},
					Resource: kind.Resource{GroupVersionResource: schema.ParseGroupResource(resource).WithVersion("v1")},
				}})
			}
			var got []string
			for _, item := range state.assess("a") {
				got = append(got, string(item.State)+": "+item.Why)
			}
			if got := strings.Join(got, "; "); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestWhatOutlivesItsReleasesNamespace(t *testing.T) {
	ready := v1alpha1.ClusterStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ClusterReady, Status: metav1.ConditionTrue}}}
	for resource, want := range map[string]State{kinds.ClusterRoles: Stuck, "customresourcedefinitions.apiextensions.k8s.io": Stays} {
		meta := metav1.ObjectMeta{
			Name: "x", Labels: map[string]string{kinds.HeldLabel: v1alpha1.FederateAll}, Annotations: map[string]string{kinds.HelmNamespaceAnnotation: "deleted"},
		}
		state := hubState{
			clusters: []*v1alpha1.Cluster{{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: ready}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}, Status: ready}},
			objects: []placed{{record: placement.Record{Members: map[string]placement.Entry{"a": {}, "b": {}}}, Object: inventory.Object{
				Object:   &metav1.PartialObjectMetadata{ObjectMeta: meta},
				Resource: kind.Resource{GroupVersionResource: schema.ParseGroupResource(resource).WithVersion("v1")},
			}}},
		}
		if got := state.assess("a")[0]; got.State != want {
			t.Errorf("%s %s: %s; want that it %s", resource, got.State, got.Why, want)
		}
	}
}
