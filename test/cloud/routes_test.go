package cloud

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

const routed, unrouted = "RouteCreated=False", "NoRouteCreated=True"

func TestRoutes(t *testing.T) {
	underBothRoles(t, func(c cluster) {
		m, b := c.useMemory(), "b-"+c.namespace
		m.hops = map[string]string{"0.0.0.0/0": "gateway", "10.8.1.0/24": "former", "10.8.9.0/24": "former"}
		m.fail("route 10.8.2.", errors.New("the table is full"))
		c.addNode("a", up, withRanges("10.8.1.0/24", "fd00:8::/64"))
		c.addNode(b, up, withRanges("10.8.2.0/24"))
		c.addNode("waiting", up, corev1.NodeSpec{})
		p := c.run(routes)
		c.await(m.content, "0.0.0.0/0>gateway 10.8.1.0/24>a fd00:8::/64>a")
		c.await(c.node("a"), routed)
		c.await(c.node(b), unrouted)
		p.AwaitProblem(c, "create the route to 10.8.2.0/24 by "+b+": the table is full")
		c.AwaitEvent(c, metav1.NamespaceDefault, b, "FailedToCreateRoute", "the table is full")

		m.fail("list", errors.New("the region is down"))
		p.AwaitProblem(c, "list the cloud's routes: the region is down")
		c.await(c.node("a"), routed)
		c.deleteNode("a")
		m.disturb(nil)
		want := "0.0.0.0/0>gateway 10.8.2.0/24>" + b
		c.await(m.content, want)
		c.await(c.node(b), routed)
		m.locked(func() { delete(m.hops, "10.8.2.0/24") })
		c.await(m.content, want)

		c.awaitHealth(p)
		settled := writes(p)
		c.stays(m.history, m.history())
		testbed.Must(c, testbed.Equal("writes", writes(p), settled))
		c.await(c.node("waiting"), "")
	})
}
