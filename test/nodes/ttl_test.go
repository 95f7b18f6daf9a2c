package nodes

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestTTLFollowsTheClustersSize(t *testing.T) {
	c := emptyCluster(t)
	all := func(want string) func() error {
		return func() error {
			nodes, err := c.Client.CoreV1().Nodes().List(c.Context(), metav1.ListOptions{})
			testbed.Must(c, err)
			for _, node := range nodes.Items {
				if err := testbed.Equal(node.Name, node.Annotations[corev1.ObjectTTLAnnotationKey], want); err != nil {
					return err
				}
			}
			return nil
		}
	}
	for i := range 101 {
		c.add(fmt.Sprint("n", i), "a", up)
	}
	p := c.run(config.NodeSettings{}, "ttl")
	testbed.Eventually(c, all("15"))
	p.Stop()

	for i := range 11 {
		c.remove(fmt.Sprint("n", i))
	}
	c.stock = true
	p = c.run(config.NodeSettings{}, "ttl")
	c.edit("n50", func(node *corev1.Node) { node.Annotations[corev1.ObjectTTLAnnotationKey] = "soon" })
	testbed.Eventually(c, all("15"))
	p.AwaitQuiet(c, "")
	testbed.Must(c, testbed.Equal("writes on taking over", p.Count("patch", "nodes", ""), 1))
	c.remove("n11")
	testbed.Eventually(c, all("0"))
}
