package cli_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/cli/check/forecast"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestCheck(t *testing.T) {
	bed := testbed.Shared(t)
	namespace := bed.Namespace(t)
	holdLease(t, frontEndName, "the-real-one", time.Now())
	s := slice(t, config.SliceConfig{Name: "checked", Controllers: []string{"replicationcontroller"}})
	// An identity that can only read shows that nothing is sent.
	reader := testbed.Kubeconfig(t, bed.Grant(t, rbac.Needs{Slice: "reader", Fixed: s.Controllers[0].WatchRights()}))
	check := func(args ...string) result {
		return flyball(t, append([]string{"check", "--controllers=replicationcontroller", "--kubeconfig", reader}, args...)...)
	}
	scale := func(replicas int32) {
		bed.ApplyObject(t, namespace, &corev1.ReplicationController{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ReplicationController"}, ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec: corev1.ReplicationControllerSpec{Replicas: &replicas, Template: new(testbed.Template("web"))},
		})
	}

	scale(0)
	contains(t, check().exits(t, 0).out, "update replicationcontrollers/status "+namespace+"/web", "status.observedGeneration: (none) -> 1", "0 to create, 0 to delete, 1 to update")
	scale(2)
	contains(t, check().exits(t, 1).out, "create pods "+namespace+"/web-* (replicationcontroller-controller)", "2 to create")
	testbed.Must(t, testbed.Equal("pods", len(bed.Pods(t, namespace)), 0))

	process := bed.Run(t, s.Controllers...)
	testbed.Eventually(t, func() error {
		rc, err := bed.Client.CoreV1().ReplicationControllers(namespace).Get(t.Context(), "web", metav1.GetOptions{})
		testbed.Must(t, err)
		return testbed.Equal("available", rc.Status.AvailableReplicas, 2)
	})
	process.Stop()
	contains(t, check().exits(t, 0).out, "0 to create, 0 to delete, 0 to update, 0 unknown")

	scale(1)
	report := decode[forecast.Report](t, check("-o", "json").exits(t, 1))
	if !slices.ContainsFunc(report.Changes, func(c forecast.Change) bool { return c.Action == forecast.Delete && c.Resource == "pods" }) {
		t.Errorf("no pod is deleted in %+v", report)
	}
	testbed.Must(t, testbed.Equal("pods", len(bed.Pods(t, namespace)), 2))

	contains(t, flyball(t, "check", "--controllers=replicaset", "--kubeconfig", reader).exits(t, 1).err, "list replicasets.apps")
	blind := flyball(t, "check", "--controllers=garbagecollector", "--kubeconfig", reader).exits(t, 1)
	contains(t, blind.out, "unknown secrets (garbage-collector-controller)")
}

// Every controller has to end its dry pass.
func TestCheckOfAllControllers(t *testing.T) {
	report := decode[forecast.Report](t, admin(t, "check", "-o", "json", "--timeout=90s"))
	if len(report.Unknown) > 0 || !slices.Contains(report.Controllers, "deployment-controller") {
		t.Errorf("checked %q, but not %+v", report.Controllers, report.Unknown)
	}
}
