package cli_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

// podCluster is a sandbox on which the slice ttl is deployed as pods.
type podCluster struct{ *testbed.Bed }

// newPodCluster runs no quota controller, so no quota ever has a status.
func newPodCluster(t *testing.T, args ...string) podCluster {
	bed := testbed.Private(t, args...)
	controllers := []string{"deployment", "replicaset", "disruption", "nodelifecycle"}
	process := testbed.NewProcess(t)
	bed.Start(t, process, loop.Options{Slice: slice(t, config.SliceConfig{Name: "pods", Controllers: controllers})})
	return podCluster{bed}
}

func (c podCluster) deploy(t *testing.T, replicas int, args ...string) {
	t.Helper()
	config := file(t, fmt.Sprintf("{apiVersion: flyball.io/v1alpha1, kind: Config, slices: [{name: ttl, controllers: [ttl], replicas: %d}]}", replicas))
	printed := flyball(t, append([]string{"manifests", "--config", config}, args...)...).exits(t, 0)
	c.Kubectl(t, "apply", "-f", file(t, printed.out))
	c.awaitRollout(t)
}

func (c podCluster) awaitRollout(t *testing.T) {
	t.Helper()
	c.Kubectl(t, "rollout", "status", "--timeout=60s", "-n", rbac.Namespace, "deployment/flyball-ttl")
}

func (c podCluster) drain(node string, timeout time.Duration) error {
	if out, err := c.KubectlCommand("drain", node, "--timeout="+timeout.String()).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// workingOn returns the node of each pod that is ready and not being deleted.
func workingOn(pods []corev1.Pod) (nodes []string) {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && kit.PodReady(&pod) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	return nodes
}

func (c podCluster) awaitPodsOn(t *testing.T, nodes string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		return testbed.Equal("the pods' nodes", strings.Join(workingOn(c.Pods(t, rbac.Namespace)), " "), nodes)
	})
}

// requireTwoNodes fails the test if, at any moment before it ends, fewer than two nodes have a working pod.
func (c podCluster) requireTwoNodes(t *testing.T) {
	api := c.Client.CoreV1().Pods(rbac.Namespace)
	list, err := api.List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	changes, err := api.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	t.Cleanup(cancel)
	testbed.Must(t, err)
	verdict := make(chan error, 1)
	go func() {
		pods := list.Items
		for event := range changes.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				break
			}
			pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.UID == pod.UID })
			if event.Type != watch.Deleted {
				pods = append(pods, *pod)
			}
			if nodes := workingOn(pods); sets.New(nodes...).Len() < 2 {
				verdict <- fmt.Errorf("the working pods were on %v", nodes)
				return
			}
		}
		if ctx.Err() == nil {
			verdict <- errors.New("the watch ended early")
		}
		close(verdict)
	}()
	t.Cleanup(func() {
		cancel()
		if err := <-verdict; err != nil {
			t.Error(err)
		}
	})
}

func TestReplicasStayApart(t *testing.T) {
	t.Parallel()
	c := newPodCluster(t, "--nodes=2")
	c.Kubectl(t, "taint", "node", "node-1", "node-role.kubernetes.io/control-plane:NoSchedule")

	t.Run("an upgrade from an earlier release parts them", func(t *testing.T) {
		c.Kubectl(t, "apply", "-f", "testdata/manifests-0.1.0.yaml")
		c.awaitPodsOn(t, "node-2 node-2")
		c.deploy(t, 2, "--image=flyball:2")
		c.awaitPodsOn(t, "node-1 node-2")
	})

	t.Run("throughout upgrades", func(t *testing.T) {
		c.requireTwoNodes(t)
		for version := 3; version < 8; version++ {
			c.deploy(t, 2, fmt.Sprint("--image=flyball:", version))
		}
	})

	t.Run("a drained replica returns to its node", func(t *testing.T) {
		testbed.Must(t, c.drain("node-1", time.Minute))
		if err := c.drain("node-2", 2*time.Second); err == nil || !strings.Contains(err.Error(), "disruption budget") {
			t.Errorf("draining the last replica: %v", err)
		}
		c.Kubectl(t, "uncordon", "node-2")
		testbed.Consistently(t, 3*time.Second, func() error {
			return testbed.Equal("working pods", len(workingOn(c.Pods(t, rbac.Namespace))), 1)
		})
		c.Kubectl(t, "uncordon", "node-1")
		c.awaitPodsOn(t, "node-1 node-2")
	})

	t.Run("more replicas than nodes beside a node that admits none", func(t *testing.T) {
		c.Apply(t, "", `{apiVersion: v1, kind: Node, spec: {taints: [{key: gpu, effect: NoSchedule}]},
  metadata: {name: gpu, labels: {kubernetes.io/hostname: gpu, kubernetes.io/os: linux}}}`)
		c.requireTwoNodes(t)
		c.deploy(t, 3, "--image=flyball:8")
	})

	t.Run("a lone replica does not hold up a drain", func(t *testing.T) {
		c.deploy(t, 1, "--image=flyball:8")
		from := workingOn(c.Pods(t, rbac.Namespace))[0]
		testbed.Must(t, c.drain(from, time.Minute))
		c.awaitPodsOn(t, map[string]string{"node-1": "node-2", "node-2": "node-1"}[from])
	})
}

func TestPodsStartOnOneNodeWherePriorityNeedsAQuota(t *testing.T) {
	t.Parallel()
	admission := file(t, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
`)
	c := newPodCluster(t, "--nodes=1", "--apiserver-arg=--admission-control-config-file="+admission)
	c.Kubectl(t, "apply", "-f", "testdata/manifests-0.1.0.yaml")
	testbed.Eventually(t, func() error {
		messages := c.Kubectl(t, "get", "-n", rbac.Namespace, "replicasets", "-o=jsonpath={..message}")
		return testbed.Equal("refused without a quota", strings.Contains(messages, "insufficient quota"), true)
	})
	c.deploy(t, 2, "--image=flyball:2")
	c.deploy(t, 2, "--image=flyball:3", "--values", file(t, "priorityClassName: system-node-critical"))
	c.awaitPodsOn(t, "node-1 node-1")
}
