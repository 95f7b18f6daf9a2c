package kit_test

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/kit"
)

// printer is a Writer and a Recorder that prints. A controller passes kit.NewTyped and its EventRecorder.
type printer[T kit.Object] struct{}

func (printer[T]) Create(_ context.Context, obj T) (T, error) { return obj, nil }
func (printer[T]) Delete(context.Context, T) error            { return nil }

func (printer[T]) Patch(_ context.Context, obj T, _ types.PatchType, _ []byte) (T, error) {
	fmt.Println("patched", obj.GetName())
	return obj, nil
}

func (printer[T]) Event(_ runtime.Object, _, reason, message string) { fmt.Println(reason, message) }

func ExampleAdopter() {
	owner := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1"}}
	kind := appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
	pod := func(name, app string, owners ...metav1.OwnerReference) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app}, OwnerReferences: owners}}
	}
	adopter := kit.Adopter[*corev1.Pod]{
		Owner: owner, OwnerKind: kind, Patcher: printer[*corev1.Pod]{},
		Matches: func(pod *corev1.Pod) bool { return pod.Labels["app"] == "web" },
		Recheck: kit.Recheck(owner, func(context.Context, string, string) (*appsv1.ReplicaSet, error) {
			fmt.Println("read the owner live")
			return owner, nil
		}),
	}
	ours := *metav1.NewControllerRef(owner, kind)
	owned, err := adopter.Claim(context.Background(), []*corev1.Pod{pod("kept", "web", ours), pod("relabelled", "debug", ours), pod("stray", "web"), pod("other", "db")})
	fmt.Println(owned[0].Name, owned[1].Name, err)
	// Output:
	// patched relabelled
	// read the owner live
	// patched stray
	// kept stray <nil>
}

func ExampleReplicaSetControl() {
	var writer printer[*appsv1.ReplicaSet]
	control := kit.ReplicaSetControl(writer, writer)
	owner := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	set, err := control.Create(context.Background(), owner, &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "web-1"}})
	if err == nil {
		err = control.Delete(context.Background(), owner, set)
	}
	fmt.Println(err)
	// Output:
	// SuccessfulCreate Created replica set: web-1
	// SuccessfulDelete Deleted replica set: web-1
	// <nil>
}
