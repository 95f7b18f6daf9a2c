package forecast

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

func TestDescribe(t *testing.T) {
	pods, secrets := kind.Pod.Source().Resource, kind.Secret.Source().Resource
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a", GenerateName: "web-", ResourceVersion: "1", Finalizers: []string{"x", "y"}}}
	patch := func(patchType types.PatchType, text string) client.Write {
		return client.Write{Verb: "patch", Resource: pods, Old: pod, PatchType: patchType, Patch: []byte(text)}
	}
	secret := func(value string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"copy": value}}, Data: map[string][]byte{"key": []byte(value)}}
	}
	lostX := []Field{{Path: "metadata.finalizers", Old: []any{"x", "y"}, New: []any{"y"}}}
	tests := []struct {
		name  string
		write client.Write
		want  Change
	}{
		{"a generated name", client.Write{Verb: "create", Resource: pods, Name: "web-abcde", New: pod}, Change{Action: Create, Name: "web-*"}},
		{"a collection", client.Write{Verb: "deletecollection", Resource: pods}, Change{Action: Delete, Name: "*"}},
		{"applying what is not there", client.Write{Verb: "apply", Resource: pods}, Change{Action: Create}},
		{"outside the cluster", client.Write{Verb: "create", Name: "A example.com"}, Change{Action: Create, Name: "A example.com"}},
		{"strategic patch", patch(types.StrategicMergePatchType, `{"metadata":{"$deleteFromPrimitiveList/finalizers":["x"],"uid":"u"}}`), Change{Action: Update, Fields: lostX}},
		{"merge patch", patch(types.MergePatchType, `{"metadata":{"finalizers":["y"]}}`), Change{Action: Update, Fields: lostX}},
		{"JSON patch", patch(types.JSONPatchType, `[{"op":"remove","path":"/metadata/finalizers/0"}]`), Change{Action: Update, Fields: lostX}},
		{
			"keys with dots, and list items", patch(types.MergePatchType, `{"metadata":{"labels":{"a.io/b":"c"},"finalizers":["x","z"]}}`),
			Change{Action: Update, Fields: []Field{{Path: "metadata.finalizers[1]", Old: "y", New: "z"}, {Path: `metadata.labels["a.io/b"]`, New: "c"}}},
		},
		{
			"a Secret shows no value", client.Write{Verb: "update", Resource: secrets, Old: secret("old"), New: secret("new")},
			Change{Action: Update, Fields: []Field{{Path: "data.key", Hidden: true}, {Path: "metadata.annotations.copy", Hidden: true}}},
		},
		{
			"a scale", client.Write{
				Verb: "update", Resource: kind.Deployment.Source().Resource, Subresource: "scale",
				Old: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(1)), Paused: true}}, New: &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 2}},
			},
			Change{Action: Update, Subresource: "scale", Fields: []Field{{Path: "spec.replicas", Old: int64(1), New: int64(2)}}},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := describe(tt.write)
			if err != nil {
				t.Fatal(err)
			}
			tt.want.Resource = tt.write.Resource.String()
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
