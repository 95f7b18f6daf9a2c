package kind

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/randfill"
)

func TestSharingChangesNoValue(t *testing.T) {
	fill := randfill.NewWithSeed(1).NumElements(1, 2).MaxDepth(6)
	for range 200 {
		var pod, other corev1.Pod
		fill.Fill(&pod)
		fill.Fill(&other)
		other.Spec.Containers = pod.DeepCopy().Spec.Containers
		want, wantOther := pod.DeepCopy(), other.DeepCopy()
		Share(&pod, &other)
		if diff := cmp.Diff(want, &pod) + cmp.Diff(wantOther, &other); diff != "" {
			t.Fatalf("(-before +after):\n%s", diff)
		}
		if len(pod.Spec.Containers) > 0 && &pod.Spec.Containers[0] != &other.Spec.Containers[0] {
			t.Fatal("equal containers are held twice")
		}
	}
}
