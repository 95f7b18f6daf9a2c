package nodes

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/test/testbed"
)

// keepRestarting replaces the controller's process every two seconds until reached returns nil, and returns when that was.
func (c cluster) keepRestarting(settings config.NodeSettings, name string, reached func() error) (at time.Time) {
	c.Helper()
	testbed.Eventually(c, func() error {
		p := c.run(settings, name)
		defer p.Stop()
		err := testbed.Poll(2*time.Second, reached)
		at = time.Now()
		return err
	})
	return at
}

// forgetProcesses leaves the next process as it would be after an outage: no other has renewed its Lease lately.
func (c cluster) forgetProcesses() {
	only := metav1.ListOptions{LabelSelector: "flyball.io/lease=process"}
	testbed.Must(c, c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(c.Context(), metav1.DeleteOptions{}, only))
}

// setTaints writes them as kubectl does, with no timeAdded.
func (c cluster) setTaints(name string, taints ...corev1.Taint) {
	c.edit(name, func(node *corev1.Node) { node.Spec.Taints = taints })
}

func (c cluster) notBefore(what string, at, earliest time.Time) {
	c.Helper()
	if at.Before(earliest) {
		c.Errorf("%s came %v early", what, earliest.Sub(at))
	}
}

var drain = corev1.Taint{Key: "drain", Effect: corev1.TaintEffectNoExecute}

func TestATolerationRunsOnUnderNewHolders(t *testing.T) {
	underBothRoles(t, func(c cluster) {
		ns := c.Namespace(c)
		c.add("n", "a", up)
		c.addPod(ns, "changed", "n", bears("drain", nil))
		c.addPod(ns, "plain", "n", bears("drain", new(int64(6))))
		tainted := time.Now()
		c.setTaints("n", drain)
		at := c.keepRestarting(config.NodeSettings{}, eviction, c.pods(ns, "changed:unready plain:evicted"))
		c.notBefore("the eviction", at, tainted.Add(6*time.Second))

		changed := time.Now()
		_, err := c.Client.CoreV1().Pods(ns).Patch(c.Context(), "changed", types.JSONPatchType,
			[]byte(`[{"op":"add","path":"/spec/tolerations/0/tolerationSeconds","value":6}]`), metav1.PatchOptions{})
		testbed.Must(c, err)
		c.addPod(ns, "recent", "n", bears("drain", new(int64(6))))
		testbed.Must(c, c.pods(ns, "changed:unready plain:evicted recent:unready")())
		at = c.keepRestarting(config.NodeSettings{}, eviction, func() error {
			return testbed.Equal("another pod is evicted", c.pods(ns, "changed:unready plain:evicted recent:unready")() != nil, true)
		})
		c.notBefore("the eviction of a pod that came under the taint later", at, changed.Add(6*time.Second))
		c.keepRestarting(config.NodeSettings{}, eviction, c.pods(ns, "changed:evicted plain:evicted recent:evicted"))
	})
}

func TestATolerationRunsOnWhileOtherTaintsChange(t *testing.T) {
	c := emptyCluster(t)
	ns := c.Namespace(c)
	c.add("n", "a", up)
	c.addPod(ns, "p", "n", bears("drain", new(int64(8))))
	c.setTaints("n", drain)
	round := 0
	testbed.Eventually(c, func() error {
		p := c.run(config.NodeSettings{}, eviction)
		defer p.Stop()
		p.AwaitPause(c, "")
		round++
		c.setTaints("n", drain, corev1.Taint{Key: fmt.Sprint("other-", round), Effect: corev1.TaintEffectNoSchedule})
		p.AwaitPause(c, "")
		return c.pods(ns, "p:evicted")()
	})
}

func TestATaintGivenAgainUnseenCountsAnew(t *testing.T) {
	c := emptyCluster(t)
	ns := c.Namespace(c)
	c.add("n", "a", up)
	c.setTaints("n", drain)
	p := c.run(config.NodeSettings{}, eviction)
	p.AwaitPause(c, "")
	p.Stop()
	c.addPod(ns, "p", "n", bears("drain", new(int64(5))))
	c.setTaints("n")
	testbed.Consistently(c, 4*time.Second, c.pods(ns, "p:unready"))
	tainted := time.Now()
	c.setTaints("n", drain)
	c.run(config.NodeSettings{}, eviction)
	testbed.Eventually(c, c.pods(ns, "p:evicted"))
	c.notBefore("the eviction", time.Now(), tainted.Add(5*time.Second))
}

func TestAFailedNodeMayComeBackBeforeItsPodsGo(t *testing.T) {
	for name, ready := range map[string]corev1.ConditionStatus{"after an outage": corev1.ConditionUnknown, "if it is ready": up} {
		t.Run(name, func(t *testing.T) {
			c := emptyCluster(t)
			ns := c.Namespace(c)
			c.add("n", "a", ready)
			c.run(config.NodeSettings{}, eviction).Stop()
			c.addPod(ns, "p", "n", bears(corev1.TaintNodeUnreachable, new(int64(3))))
			c.setTaints("n", corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute})
			testbed.Consistently(c, 4*time.Second, c.pods(ns, "p:unready"))
			if ready != up {
				c.forgetProcesses()
			}
			started := time.Now()
			c.run(config.NodeSettings{}, eviction)
			testbed.Eventually(c, c.pods(ns, "p:evicted"))
			c.notBefore("the eviction", time.Now(), started.Add(3*time.Second))
		})
	}
}

func TestADeadNodeIsMarkedAndTaintedUnderNewHolders(t *testing.T) {
	c := emptyCluster(t)
	const grace = 6 * time.Second
	c.live("healthy", "a", up)
	c.live("dead", "a", up)()
	died := time.Now()
	settings := paced(grace, 10)
	settings.MonitorPeriod.Duration = 4 * time.Second
	c.notBefore("the marking", c.keepRestarting(settings, lifecycle, c.ready("dead", silent)), died.Add(grace))
	c.keepRestarting(settings, lifecycle, func() error { return testbed.Equal("taints", c.taints("dead"), unreachableEvicting) })
	testbed.Must(c, c.ready("healthy", "True")())
}

func TestALateNodeGetsItsGraceAfterAnOutage(t *testing.T) {
	c := emptyCluster(t)
	const grace = 4 * time.Second
	c.add("late", "a", up)
	p := c.run(paced(time.Hour, 10), lifecycle)
	testbed.Consistently(c, grace, c.ready("late", "True"))
	p.Stop()
	c.forgetProcesses()
	back := time.Now()
	c.run(paced(grace, 10), lifecycle)
	testbed.Eventually(c, c.ready("late", silent))
	c.notBefore("the marking", time.Now(), back.Add(grace))
}

func TestADeadNodeIsMarkedAlthoughTheWatchStumbles(t *testing.T) {
	c := emptyCluster(t)
	const grace = 5 * time.Second
	added := time.Now()
	c.add("dead", "a", up)
	var watches atomic.Int64
	c.runBehind(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Verb != "watch" || r.Resource != "nodes" {
			return send()
		}
		if watches.Add(1)%2 == 0 {
			return testbed.Answer(http.StatusServiceUnavailable, 0), nil
		}
		response, err := send()
		if err == nil {
			cut, cancel := context.WithTimeout(c.Context(), 2*time.Second)
			context.AfterFunc(cut, func() { cancel(); response.Body.Close() })
		}
		return response, err
	}, paced(grace, 10), lifecycle)
	testbed.Eventually(c, c.ready("dead", silent))
	c.notBefore("the marking", time.Now(), added.Add(grace))
	testbed.Must(c, testbed.Equal("the watch was refused meanwhile", watches.Load() > 2, true))
}

func TestATaintThatTakesAnothersPlace(t *testing.T) {
	c := emptyCluster(t)
	ns := c.Namespace(c)
	const tolerated = 5 * time.Second
	first, second := drain, drain
	first.Value, second.Value = "first", "second"
	limited := bears("drain", new(int64(tolerated.Seconds())))
	c.add("n", "a", up)
	c.addPod(ns, "any", "n", limited)
	c.addPod(ns, "choosy", "n", corev1.Toleration{Key: "drain", Value: "first"}, limited)
	c.run(config.NodeSettings{}, eviction)

	// Taints that keep replacing each other do not put off a pod that tolerates none of them for ever.
	testbed.Eventually(c, func() error {
		c.setTaints("n", second)
		c.setTaints("n", first)
		return testbed.Poll(time.Second, c.pods(ns, "any:evicted choosy:unready"))
	})
	swapped := time.Now()
	c.setTaints("n", second)
	testbed.Eventually(c, c.pods(ns, "any:evicted choosy:evicted"))
	c.notBefore("the eviction of a pod that tolerated the first taint for ever", time.Now(), swapped.Add(tolerated))
}

func TestATolerationThatRanOutInAnOutageStartsAgain(t *testing.T) {
	c := emptyCluster(t)
	ns := c.Namespace(c)
	c.add("n", "a", up)
	c.addPod(ns, "p", "n", bears("drain", new(int64(3))))
	c.setTaints("n", drain)
	testbed.Consistently(c, 5*time.Second, c.pods(ns, "p:unready"))
	c.forgetProcesses()
	back := time.Now()
	c.run(config.NodeSettings{}, eviction)
	testbed.Eventually(c, c.pods(ns, "p:evicted"))
	c.notBefore("the eviction", time.Now(), back.Add(3*time.Second))
}
