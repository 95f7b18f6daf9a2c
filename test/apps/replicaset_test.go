package apps

import (
	"cmp"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/test/testbed"
)

func createReplicaSet(t *testing.T, bed *testbed.Bed, ns string, replicas int32) *appsv1.ReplicaSet {
	t.Helper()
	rs, err := bed.Client.AppsV1().ReplicaSets(ns).Create(t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: testbed.Selector("web"), Template: testbed.Template("web")},
	}, metav1.CreateOptions{})
	testbed.Must(t, err)
	return rs
}

func awaitReplicaSet(t *testing.T, bed *testbed.Bed, ns string, available int32, pods int) {
	t.Helper()
	testbed.Eventually(t, func() error {
		rs, err := bed.Client.AppsV1().ReplicaSets(ns).Get(t.Context(), "web", metav1.GetOptions{})
		return cmp.Or(err,
			testbed.Equal("observed generation", rs.Status.ObservedGeneration, rs.Generation),
			testbed.Equal("available", rs.Status.AvailableReplicas, available),
			testbed.Equal("pods", len(bed.Pods(t, ns)), pods))
	})
}

func TestReplicaSet(t *testing.T) {
	bed := testbed.Shared(t)
	flyball := bed.Run(t, replicaset.Controller, replicaset.ReplicationController)

	scenario(t, bed, "a ReplicationController scales", replicationControllerScales)

	scenario(t, bed, "a quota's refusal shows as ReplicaFailure until it ends", func(t *testing.T, s space) {
		awaitFailures := func(want int) {
			testbed.Eventually(t, func() error { return testbed.Equal("conditions", len(s.replicaSets(t)[0].Status.Conditions), want) })
		}
		s.quota(t, "pods", 0)
		s.create(t, "ReplicaSet", "replicas: 2")
		awaitFailures(1)
		contains(t, s.replicaSets(t)[0].Status.Conditions[0].Message, "exceeded quota")
		s.AwaitEvent(t, s.ns, "web", "FailedCreate", "exceeded quota")
		s.quota(t, "pods", 9)
		awaitReplicaSet(t, bed, s.ns, 2, 2)
		awaitFailures(0)
	})

	scenario(t, bed, "a ready pod is available only after minReadySeconds, which no event marks", func(t *testing.T, s space) {
		s.create(t, "ReplicaSet", "replicas: 1, minReadySeconds: 3600")
		testbed.Eventually(t, func() error { return testbed.Equal("ready", s.replicaSets(t)[0].Status.ReadyReplicas, 1) })
		awaitReplicaSet(t, bed, s.ns, 0, 1)
		s.edit(t, "replicasets", "replicas: 2, minReadySeconds: 2")
		awaitReplicaSet(t, bed, s.ns, 2, 2)
	})

	t.Run("scales up and down with one request a pod, then goes quiet", func(t *testing.T) {
		t.Parallel()
		ns := bed.Namespace(t)
		createReplicaSet(t, bed, ns, 5)
		awaitReplicaSet(t, bed, ns, 5, 5)
		_, err := bed.Client.AppsV1().ReplicaSets(ns).Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{})
		testbed.Must(t, err)
		awaitReplicaSet(t, bed, ns, 2, 2)
		bed.AwaitEvent(t, ns, "web", "SuccessfulDelete", "Deleted pod: web-")
		flyball.AwaitQuiet(t, ns)
		testbed.Must(t, testbed.Equal("creates", flyball.Count("create", "pods", ns), 5))
		testbed.Must(t, testbed.Equal("deletes", flyball.Count("delete", "pods", ns), 3))
	})

	t.Run("adopts a matching pod whole, and releases it when it stops matching", func(t *testing.T) {
		t.Parallel()
		ns := bed.Namespace(t)
		pods := bed.Client.CoreV1().Pods(ns)
		template := testbed.Template("web")
		template.Name = "stray"
		_, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
		testbed.Must(t, err)
		awaitOwners := func(want int) {
			testbed.Eventually(t, func() error {
				pod, err := pods.Get(t.Context(), "stray", metav1.GetOptions{})
				if err != nil {
					return fmt.Errorf("get the stray pod: %w", err)
				}
				return cmp.Or(testbed.Equal("owners", len(pod.OwnerReferences), want), testbed.Equal("image", pod.Spec.Containers[0].Image, "example.com/app:1"))
			})
		}
		// Pods and sets come by different watches, so let the pod arrive first.
		testbed.Eventually(t, func() error { return testbed.Equal("phase", bed.Pods(t, ns)[0].Status.Phase, corev1.PodRunning) })
		createReplicaSet(t, bed, ns, 1)
		awaitOwners(1)
		awaitReplicaSet(t, bed, ns, 1, 1)
		_, err = pods.Patch(t.Context(), "stray", types.MergePatchType, []byte(`{"metadata":{"labels":{"app":"debug"}}}`), metav1.PatchOptions{})
		testbed.Must(t, err)
		awaitOwners(0)
		awaitReplicaSet(t, bed, ns, 1, 2)
	})
}
