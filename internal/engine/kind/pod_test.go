package kind

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/randfill"
)

func TestTrimmedPodsShareWithTheirOwnersOthers(t *testing.T) {
	var trimmer Trimmer
	trimmed := func(owner string, cached Object) *corev1.Pod {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
		pod.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(owner)}}
		trimmer.Trim(pod, cached)
		return pod
	}
	shared := func(a, b *corev1.Pod) bool { return &a.Spec.Containers[0] == &b.Spec.Containers[0] }
	first := trimmed("web", nil)
	if !shared(first, trimmed("web", nil)) {
		t.Error("two pods of one owner share nothing")
	}
	for i := range 3 * mostRecentPods {
		trimmed(fmt.Sprint(i), nil)
		if n := len(trimmer.pods.byOwner); n > mostRecentPods {
			t.Fatalf("%d pods are remembered", n)
		}
	}
	if !shared(first, trimmed("web", first)) {
		t.Error("a pod shares nothing with its earlier state")
	}
}

func TestSharingChangesNoValue(t *testing.T) {
	fill := randfill.NewWithSeed(1).NumElements(1, 2).MaxDepth(6)
	for range 200 {
		var pod, other corev1.Pod
		fill.Fill(&pod)
		fill.Fill(&other)
		other.Spec.Containers = pod.DeepCopy().Spec.Containers
		want, wantOther := pod.DeepCopy(), other.DeepCopy()
		sharePod(&pod, &other)
		if diff := cmp.Diff(want, &pod) + cmp.Diff(wantOther, &other); diff != "" {
			t.Fatalf("(-before +after):\n%s", diff)
		}
		if len(pod.Spec.Containers) > 0 && &pod.Spec.Containers[0] != &other.Spec.Containers[0] {
			t.Fatal("equal containers are held twice")
		}
	}
}
