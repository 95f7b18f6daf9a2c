package kit_test

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/kit"
)

func ExampleExpectations() {
	var expectations kit.Expectations
	// In the sync, before the requests:
	expectations.Expect("default/web", 1, "old-pod-uid")
	// In the informer's handlers:
	expectations.Created("default/web")
	fmt.Println(expectations.Satisfied("default/web"))
	expectations.Deleted("default/web", "old-pod-uid")
	fmt.Println(expectations.Satisfied("default/web"))
	// Output:
	// false
	// true
}

func ExampleSelectorIndex() {
	var services kit.SelectorIndex
	services.Set("default", "web", labels.Set{"app": "web"}.AsSelector())
	services.Set("default", "db", labels.Set{"app": "db"}.AsSelector())
	fmt.Println(services.Match("default", map[string]string{"app": "web", "track": "canary"}))
	// Output: [web]
}

func ExampleSlowStart() {
	// Batches of 1, 2 and 4 are tried, and the other 93 calls are never made.
	fmt.Println(kit.SlowStart(100, func(i int) error {
		if i == 4 {
			return errors.New("exceeded quota")
		}
		return nil
	}))
	// Output: 6 exceeded quota
}

func ExampleNewPod() {
	owner := &metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "1"}
	ownerKind := corev1.SchemeGroupVersion.WithKind("ReplicationController")
	pod := kit.NewPod(&corev1.PodTemplateSpec{}, owner, ownerKind)
	for _, cached := range []*metav1.ObjectMeta{owner, {Name: "web", UID: "made again"}} {
		_, found := kit.FindOwner(pod, ownerKind.GroupKind(), func(_, _ string) (*metav1.ObjectMeta, bool) { return cached, true })
		fmt.Println(pod.GenerateName, found)
	}
	// Output:
	// web- true
	// web- false
}
