//go:build extended

package real

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// TestUnderTraffic takes one web server through a day's events, each of which leaves it as it found it.
func TestUnderTraffic(t *testing.T) {
	c := start(t, withFlyball, "--no-hello")
	a := c.deployApp(t)
	requests := a.sendTraffic(t)
	onSecondNode := func(pod corev1.Pod) bool { return pod.Spec.NodeName == "node-2" }

	t.Run("rolling update", func(t *testing.T) {
		recording := a.record(t)
		a.release(t)
		a.awaitRollout(t)
		testbed.Must(t, testbed.Equal("history", recording(), history{fewestReady: replicas, mostAlive: replicas + 1, made: replicas}))
		requests.expectNoLoss(t)
	})

	t.Run("drain", func(t *testing.T) {
		recording := a.record(t)
		c.Kubectl(t, "drain", "node-2", "--ignore-daemonsets", "--timeout=5m")
		if slices.ContainsFunc(a.awaitRollout(t), onSecondNode) {
			t.Error("a pod is left on the drained node")
		}
		testbed.Must(t, testbed.Equal("history", recording(), history{fewestReady: replicas - 1, mostAlive: replicas, made: replicas / 2}))
		requests.expectNoLoss(t)
		c.Kubectl(t, "uncordon", "node-2")
		c.awaitUntainted(t, "node-2")
	})

	t.Run("killed node", func(t *testing.T) {
		a.release(t)
		if !slices.ContainsFunc(a.awaitRollout(t), onSecondNode) {
			t.Fatal("no pod is on the node that is to be killed")
		}
		recording := a.record(t)
		c.do(t, "stop", "node-2")
		killed := time.Now()
		eventually(t, func() error {
			pods, err := a.pods(t)
			if err != nil {
				return err
			}
			pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return onSecondNode(pod) || !isReady(pod) })
			return testbed.Equal("ready pods on the node that lives", len(pods), replicas)
		})
		replaced := time.Since(killed).Round(time.Second)
		t.Logf("the pods were replaced after %v", replaced)
		// A kubelet reports every 10 s, the grace period is 50 s and the toleration 5 s.
		if replaced < 45*time.Second || replaced > 90*time.Second {
			t.Errorf("the pods were replaced after %v", replaced)
		}
		requests.awaitAnswers(t)

		c.do(t, "resume", "node-2")
		a.awaitRollout(t)
		testbed.Must(t, testbed.Equal("history", recording(), history{fewestReady: replicas / 2, mostAlive: replicas, made: replicas / 2}))
		c.awaitUntainted(t, "node-2")
		requests.expectNoLoss(t)
	})
}

// awaitUntainted waits until the Node takes pods, which it does only while it is ready.
func (c *cluster) awaitUntainted(t *testing.T, name string) {
	t.Helper()
	eventually(t, func() error {
		node, err := c.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && len(node.Spec.Taints) > 0 {
			return fmt.Errorf("%s has the taints %v", name, node.Spec.Taints)
		}
		return err
	})
}
