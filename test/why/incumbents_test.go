//go:build extended

package why_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// TestIncumbents asks the same questions where kube-controller-manager and kro run the controllers.
func TestIncumbents(t *testing.T) {
	first := newScene(t)
	testbed.KubeControllerManager.With(testbed.LongLease...).Start(t, first.Bed).AwaitWork(t, first.Bed)
	first.Kubectl(t, "create", "-f", testbed.Root("bin", "tools", "kro-crds"))
	first.applyFile("examples", "composition", "webapp.yaml")
	first.applyFile("test", "why", "graphs.yaml")
	testbed.Kro.With("--leader-elect", "--leader-election-namespace="+first.ns).Start(t, first.Bed)
	for _, name := range []string{"webapp", "site", "gate"} {
		first.why("rgd/"+name, healthy)
	}
	scenes(t, workloadScenes)
	scenes(t, graphScenes)

	s := newScene(t)
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/backup]}}`)
	testbed.Must(t, s.Client.CoreV1().Namespaces().Delete(t.Context(), s.ns, metav1.DeleteOptions{}))
	s.why("ns/"+s.ns, held, "finalizer kubernetes", "ConfigMap/held: terminating", "finalizer example.com/backup")
}
