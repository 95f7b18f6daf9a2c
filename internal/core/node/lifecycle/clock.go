package lifecycle

import (
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clock remembers when each Node was last heard from, in this process's monotonic time. The times that
// kubelets write are only compared with each other, so their clocks do not matter.
type clock struct {
	mu sync.Mutex
	// start is when listening last began afresh. Nothing before it counts as silence.
	start time.Time
	nodes map[string]heartbeat
}

type heartbeat struct {
	heard   time.Time
	renewed *metav1.MicroTime
}

func newClock() *clock { return &clock{start: time.Now(), nodes: map[string]heartbeat{}} }

func (c *clock) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.start = time.Now()
}

func (c *clock) started() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.start
}

func (c *clock) hear(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[node] = heartbeat{heard: time.Now(), renewed: c.nodes[node].renewed}
}

func (c *clock) hearLease(lease *coordinationv1.Lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if renewed := lease.Spec.RenewTime; !renewed.Equal(c.nodes[lease.Name].renewed) {
		c.nodes[lease.Name] = heartbeat{heard: time.Now(), renewed: renewed}
	}
}

func (c *clock) forget(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.nodes, node)
}

// silence is zero for a Node that the cache has shown to a sync before the handler.
func (c *clock) silence(node string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, known := c.nodes[node]
	if !known {
		return 0
	}
	return min(time.Since(last.heard), time.Since(c.start))
}
