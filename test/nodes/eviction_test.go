package nodes

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/test/testbed"
)

const eviction = "taint-eviction-controller"

func bears(key string, seconds *int64) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds}
}

func (c cluster) taint(name string, effects ...corev1.TaintEffect) {
	c.edit(name, func(node *corev1.Node) {
		node.Spec.Taints = nil
		for _, effect := range effects {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "drain", Effect: effect, TimeAdded: new(metav1.NewTime(longAgo))})
		}
	})
}

func TestTaintEviction(t *testing.T) {
	underBothRoles(t, func(c cluster) {
		ns := c.Namespace(c)
		c.add("drained", "a", up)
		c.add("closed", "a", up)
		c.addPod(ns, "at-once", "drained")
		c.addPod(ns, "briefly", "drained", bears("drain", new(int64(1))))
		c.addPod(ns, "elsewhere", "closed")
		c.addPod(ns, "for-ever", "drained", bears("drain", nil))
		c.addPod(ns, "long", "drained", bears("drain", new(int64(3600))))
		c.taint("closed", corev1.TaintEffectNoSchedule)
		c.taint("drained", corev1.TaintEffectNoExecute)
		p := c.run(config.NodeSettings{}, eviction)
		c.addPod(ns, "newcomer", "drained")
		const want = "at-once:evicted briefly:evicted elsewhere:unready for-ever:unready long:unready newcomer:evicted"
		testbed.Eventually(c, c.pods(ns, want))
		c.AwaitEvent(c, ns, "at-once", "TaintManagerEviction", "Evicted pod")
		c.taint("drained")
		c.AwaitEvent(c, ns, "long", "TaintManagerEviction", "no longer to be evicted")
		p.AwaitQuiet(c, ns)
		testbed.Must(c, c.pods(ns, want)())
	})
}

func TestEvictionDoubtsTheCache(t *testing.T) {
	c := emptyCluster(t)
	ns := c.Namespace(c)
	for _, name := range []string{"lifted", "tainted"} {
		c.add(name, "a", up)
	}
	c.taint("lifted", corev1.TaintEffectNoExecute)
	c.addPod(ns, "tolerant", "tainted")
	var nodes, pods testbed.Lag
	p := c.runBehind(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		return nodes.On("nodes")(r, func() (*http.Response, error) { return pods.On("pods")(r, send) })
	}, config.NodeSettings{}, eviction)
	p.AwaitPause(c, "")

	release := nodes.Hold()
	defer release()
	c.taint("lifted")
	c.addPod(ns, "safe", "lifted")
	awaitRequests(c, p, 1, func(r testbed.Request) bool { return r.Verb == "get" && r.Name == "lifted" })
	release()

	defer pods.Hold()()
	_, err := c.Client.CoreV1().Pods(ns).Patch(c.Context(), "tolerant", types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/spec/tolerations/-","value":{"key":"drain","operator":"Exists"}}]`), metav1.PatchOptions{})
	testbed.Must(c, err)
	c.taint("tainted", corev1.TaintEffectNoExecute)
	awaitRequests(c, p, 2, func(r testbed.Request) bool { return r.Name == "tolerant" && r.Code == http.StatusConflict })
	testbed.Must(c, c.pods(ns, "safe:unready tolerant:unready")())
}

func TestASimulatedNodeStopsAndResumes(t *testing.T) {
	node := cluster{T: t, Bed: testbed.Shared(t)}.node("node-1")
	c := emptyCluster(t)
	ns := c.Namespace(c)
	node.UID, node.ResourceVersion = "", ""
	_, err := c.Client.CoreV1().Nodes().Create(c.Context(), node, metav1.CreateOptions{})
	testbed.Must(c, err)
	power := func(verb string) {
		if out, err := testbed.Command(testbed.Root("bin", "flyball-sandbox"), verb, node.Name, "--dir", filepath.Dir(c.Dir)).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", verb, err, out)
		}
	}
	c.live("healthy", "a", up)
	c.addPod(ns, "goes", node.Name, bears(corev1.TaintNodeUnreachable, new(int64(0))))
	c.addPod(ns, "stays", node.Name)
	testbed.Eventually(c, c.pods(ns, "goes:ready stays:ready"))

	power("stop")
	// A running node renews its Lease within this time.
	c.run(paced(12*time.Second, 10), lifecycle, eviction)
	testbed.Eventually(c, c.ready(node.Name, silent))
	testbed.Eventually(c, c.pods(ns, "goes:evicted stays:unready"))

	power("resume")
	testbed.Must(c, c.ready(node.Name, "True KubeletReady")())
	c.awaitTaints(node.Name, "")
	testbed.Eventually(c, c.pods(ns, "stays:ready"))
}
