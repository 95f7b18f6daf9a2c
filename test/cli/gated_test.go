package cli_test

import (
	"cmp"
	"fmt"
	"testing"

	internalv1alpha1 "k8s.io/api/apiserverinternal/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/apis/storageversiongc"
	"github.com/flyball-io/flyball/internal/core/storage/protection"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

// Upstream runs these controllers as soon as their feature gates are on.
func TestGatedControllers(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, "--nodes=0", "--apiserver-arg=--feature-gates=GenericWorkload=true,StorageVersionAPI=true",
		"--apiserver-arg=--runtime-config=scheduling.k8s.io/v1beta1=true,internal.apiserver.k8s.io/v1alpha1=true")
	for role, run := range map[string]func(testing.TB, ...loop.Controller) *testbed.Process{"generated": bed.Run, "stock": bed.RunStock} {
		t.Run("a PodGroup outlasts its pods, under the "+role+" role", func(t *testing.T) { protectsPodGroups(t, bed, run(t, protection.PodGroups)) })
		t.Run("a departed server's versions go, under the "+role+" role", func(t *testing.T) {
			collectsStorageVersions(t, bed, run(t, storageversiongc.Controller))
		})
	}
}

func protectsPodGroups(t *testing.T, bed *testbed.Bed, p *testbed.Process) {
	namespace := bed.Namespace(t)
	bed.Apply(t, namespace, `{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: gang}, spec: {schedulingPolicy: {basic: {}}}}`)
	for _, pod := range []string{"first", "second"} {
		bed.Apply(t, namespace, `{apiVersion: v1, kind: Pod, metadata: {name: `+pod+`}, spec: {schedulingGroup: {podGroupName: gang}, containers: [{name: main, image: app}]}}`)
	}
	groups := bed.Client.SchedulingV1beta1().PodGroups(namespace)
	gone := func() bool {
		_, err := groups.Get(t.Context(), "gang", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}
	testbed.Must(t, groups.Delete(t.Context(), "gang", metav1.DeleteOptions{}))
	bed.Kubectl(t, "-n", namespace, "delete", "pod", "first")
	p.AwaitQuiet(t, namespace)
	testbed.Must(t, testbed.Equal("gone while a pod runs", gone(), false))
	bed.Kubectl(t, "-n", namespace, "patch", "pod", "second", "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
	testbed.Eventually(t, func() error { return testbed.Equal("gone", gone(), true) })
}

func collectsStorageVersions(t *testing.T, bed *testbed.Bed, p *testbed.Process) {
	const name = "example.com.widgets"
	versions := bed.Client.InternalV1alpha1().StorageVersions()
	version, err := versions.Create(t.Context(), &internalv1alpha1.StorageVersion{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	testbed.Must(t, err)
	for _, encoding := range []string{"v1", "v2"} {
		bed.Apply(t, metav1.NamespaceSystem, fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease,
  metadata: {name: server-%s, labels: {apiserver.kubernetes.io/identity: kube-apiserver}}, spec: {renewTime: "2999-01-01T00:00:00.000000Z", leaseDurationSeconds: 3600}}`, encoding))
		version.Status.StorageVersions = append(version.Status.StorageVersions, internalv1alpha1.ServerStorageVersion{
			APIServerID: "server-" + encoding, EncodingVersion: encoding, DecodableVersions: []string{encoding},
		})
	}
	_, err = versions.UpdateStatus(t.Context(), version, metav1.UpdateOptions{})
	testbed.Must(t, err)

	bed.Kubectl(t, "-n", metav1.NamespaceSystem, "delete", "lease", "server-v1")
	testbed.Eventually(t, func() error {
		version, err := versions.Get(t.Context(), name, metav1.GetOptions{})
		return cmp.Or(err, testbed.Equal("servers", len(version.Status.StorageVersions), 1), testbed.Equal("common version", ptr.Deref(version.Status.CommonEncodingVersion, ""), "v2"))
	})
	bed.Kubectl(t, "-n", metav1.NamespaceSystem, "delete", "lease", "server-v2")
	testbed.Eventually(t, func() error {
		_, err := versions.Get(t.Context(), name, metav1.GetOptions{})
		return testbed.Equal("gone", apierrors.IsNotFound(err), true)
	})
	// The running API server's own entries stay.
	_, err = versions.Get(t.Context(), "core.pods", metav1.GetOptions{})
	testbed.Must(t, cmp.Or(err, testbed.Equal("deletes", p.Count("delete", "storageversions", ""), 1)))
}
