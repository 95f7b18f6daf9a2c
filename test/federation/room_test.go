package federation

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

// refuse reports that a member's Deployment has so many pods, and has been refused the rest since the time.
func (o object) refuse(t *testing.T, pods int, since time.Time) {
	t.Helper()
	o.setStatus(t, fmt.Sprintf(`{"observedGeneration":%s,"replicas":%d,"updatedReplicas":%[2]d,"readyReplicas":%[2]d,"availableReplicas":%[2]d,
		"conditions":[{"type":"ReplicaFailure","status":"True","reason":"FailedCreate","message":"exceeded quota","lastTransitionTime":%q}]}`,
		o.read(t, generation), pods, since.UTC().Format(time.RFC3339)))
}

func testRefusedByQuota(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 4, ""))
	b.run(t, 2)
	a.await(t, replicas, "2")
	since := time.Now().Add(time.Second).Truncate(time.Second)
	a.refuse(t, 1, since)
	b.await(t, replicas, "3")
	if waited := time.Since(since); waited < f.config.Federation.UnschedulableAfter.Duration {
		t.Errorf("the replica moved after %v", waited)
	}
	a.run(t, 1)
	a.setStatus(t, `{"conditions":null}`)

	// Nothing in a shows any more that it is full.
	stays := untouched(t, a)
	b.refuse(t, 2, since)
	f.hub.AwaitEvent(t, ns, "web", "Unplaced", "room for 1 of the replicas")
	hub.await(t, report, "a: 1 of 1 available; b: 2 of 3 available; no member has room for 1 of the replicas")
	f.awaitQuiet(t, ns)
	testbed.Must(t, stays())
}

func (o object) scaleAs(t *testing.T, manager string, n int) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, n)
	_, err := o.bed.Dynamic.Resource(o.resource).Namespace(o.namespace).Patch(t.Context(), o.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager}, "scale")
	testbed.Must(t, err)
}

func testOwnAutoscaler(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 4, ""))
	a.run(t, 2)
	b.run(t, 2)
	f.a.Apply(t, ns, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: own},
spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	f.b.Apply(t, ns, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
metadata: {name: keda, ownerReferences: [{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, name: web, uid: u, controller: true}]},
spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	a.scaleAs(t, "kubectl", 0)
	a.await(t, replicas, "2")
	a.scaleAs(t, "kube-controller-manager", 4)
	b.scaleAs(t, "keda", 0)
	left := untouched(t, a, b)
	hub.await(t, report, "a: 2 of 4 available, scaled by its own autoscaler; b: 2 of 0 available, scaled by its own autoscaler")
	f.hub.AwaitEvent(t, ns, "web", "ScaledByMember", "a has an autoscaler of its own (HorizontalPodAutoscaler)")
	f.awaitQuiet(t, ns)
	testbed.Must(t, cmp.Or(left(), a.is(t, replicas, "4"), b.is(t, replicas, "0")))

	// The extra replicas stand in for none that another member lacks, or the hub would take them back afterwards.
	a.makeAvailable(t, 4)
	hub.await(t, report, "a: 4 of 4 available, scaled by its own autoscaler; b: 2 of 0 available, scaled by its own autoscaler")

	// Edits still arrive.
	hub.patch(t, `{"spec":{"replicas":6,"minReadySeconds":1}}`)
	a.await(t, "{.spec.minReadySeconds} {.spec.replicas}", "1 4")
	b.await(t, "{.spec.minReadySeconds} {.spec.replicas}", "1 0")

	at(f.a.Bed, kind.HorizontalPodAutoscaler, ns, "own").delete(t)
	f.b.Kubectl(t, "scale", "-n", ns, "deployment/web", "--replicas=7")
	a.run(t, 3)
	b.run(t, 3)
	hub.await(t, report, "a: 3 of 3 available; b: 3 of 3 available")

	a.scaleAs(t, "keda", 4)
	hub.await(t, report, "a: 3 of 4 available, scaled by its own autoscaler; b: 3 of 3 available")
	f.hub.AwaitEvent(t, ns, "web", "ScaledByMember", "a has an autoscaler of its own (keda)")
	hub.patch(t, `{"spec":{"replicas":0}}`)
	a.await(t, replicas, "0")
}
