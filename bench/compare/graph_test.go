//go:build extended

package compare

import (
	_ "embed"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/dynamicinformer"

	"github.com/flyball-io/flyball/bench/results"
	"github.com/flyball-io/flyball/test/testbed"
)

//go:embed five.yaml
var five string

// TestGraph takes instances of a graph through their life. No core controller runs.
func TestGraph(t *testing.T) {
	address := testbed.FreeAddress(t)
	contenders := []contender{
		{results.Flyball, ours, testbed.FlyballAsKro.With("--pprof-bind-address=" + address), "http://" + address},
		{results.Tuned, "kro/", testbed.Kro.With("--dynamic-controller-concurrent-reconciles=16", "--client-qps=5000", "--client-burst=5000"), ""},
		{results.Defaults, "kro/", testbed.Kro, ""},
	}
	contest(t, shaped("graph"), contenders, func(t *testing.T, c contender) results.Figures {
		bed, n, ctx := testbed.Private(t, "--audit", "--nodes=0"), sized(200), t.Context()
		bed.Kubectl(t, "create", "-f", testbed.Root("bin", "tools", "kro-crds"))
		bed.Apply(t, "", five)
		process := c.program.Start(t, bed)
		bed.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=90s", "resourcegraphdefinition/five")
		fives := schema.GroupVersionResource{Group: "kro.run", Version: "v1alpha1", Resource: "fives"}
		instances := follow(t, dynamicinformer.NewDynamicSharedInformerFactory(bed.Dynamic, 0).ForResource(fives).Informer())
		in, api := namespaces(t, bed, max(1, n / *perNamespace)), bed.Dynamic.Resource(fives)

		m := newMeter(t, process, c, bed)
		for _, release := range []string{"create", "update"} {
			each(t, n, func(i int) error {
				instance := fmt.Appendf(nil, `{"apiVersion":"kro.run/v1alpha1","kind":"Five","metadata":{"name":%q},"spec":{"release":%q}}`, name(i), release)
				_, err := api.Namespace(in(i)).Patch(ctx, name(i), types.ApplyPatchType, instance, metav1.PatchOptions{FieldManager: "user"})
				return err
			})
			await(t, "instances active", n, matching(instances, func(u *unstructured.Unstructured) bool {
				status, _ := u.Object["status"].(map[string]any)
				return status["state"] == "ACTIVE" && status["release"] == release
			}))
			m.lap(release)
		}
		each(t, n, func(i int) error { return api.Namespace(in(i)).Delete(ctx, name(i), metav1.DeleteOptions{}) })
		await(t, "instances left", 0, func() int { return len(instances.ListKeys()) })
		m.lap("delete")
		return m.finish()
	})
}
