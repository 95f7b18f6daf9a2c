//go:build extended

package packages

import (
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// mountedConfig returns the file that a kubelet would now give a pod of the template.
func mountedConfig(t *testing.T, bed *testbed.Bed, pod corev1.PodTemplateSpec) string {
	volume := pod.Spec.Volumes[0]
	if volume.ConfigMap != nil {
		return get(t, bed, "configmap/"+volume.ConfigMap.Name, `{.data.flyball\.yaml}`)
	}
	item, container := volume.DownwardAPI.Items[0], pod.Spec.Containers[0]
	testbed.Must(t, testbed.Equal("the flag", container.Args[1], "--config="+path.Join(container.VolumeMounts[0].MountPath, item.Path)))
	return pod.Annotations[strings.Split(item.FieldRef.FieldPath, "'")[1]]
}

func TestCoreOnOneControlPlaneNode(t *testing.T) {
	const controlPlane = "node-1"
	bed := testbed.Private(t, "--nodes=2")
	bed.Kubectl(t, "label", "node", controlPlane, "node-role.kubernetes.io/control-plane=")
	testbed.Flyball.With(testbed.LongLease...).Start(t, bed)
	example := testbed.Root("examples", "chart", "core-on-the-control-plane.yaml")
	output(t, helm(bed, "install", "flyball", chart, "--create-namespace", "--values", example))
	bed.Kubectl(t, "rollout", "status", "--timeout=90s", "-n", "flyball-system", "deployment")

	t.Run("the node can be drained, and core stays", func(t *testing.T) {
		bed.Kubectl(t, "drain", controlPlane, "--timeout=30s")
		testbed.Eventually(t, func() error {
			return testbed.Equal("ready replicas", get(t, bed, "deployment/flyball-core", "{.status.readyReplicas}"), "2")
		})
		bed.Kubectl(t, "uncordon", controlPlane)
	})

	t.Run("each revision keeps its own config", func(t *testing.T) {
		current := func() corev1.PodTemplateSpec {
			deployment, err := bed.Client.AppsV1().Deployments("flyball-system").Get(t.Context(), "flyball-core", metav1.GetOptions{})
			testbed.Must(t, err)
			return deployment.Spec.Template
		}
		first := current()
		good := mountedConfig(t, bed, first)
		output(t, helm(bed, "upgrade", "flyball", chart, "--values", example, "--set=settings.nodes.clusterCIDR=10.244.0.0/166"))
		testbed.Must(t, testbed.Equal("the new pods have the mistake", strings.Contains(mountedConfig(t, bed, current()), "/166"), true))
		testbed.Must(t, testbed.Equal("the old pods' config", mountedConfig(t, bed, first), good))

		bed.Kubectl(t, "rollout", "status", "--timeout=90s", "-n", "flyball-system", "deployment/flyball-core")
		bed.Kubectl(t, "rollout", "undo", "-n", "flyball-system", "deployment/flyball-core")
		testbed.Must(t, testbed.Equal("the config after an undo", mountedConfig(t, bed, current()), good))
	})
}
