//go:build extended

package real

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/test/testbed"
)

const (
	system = "flyball-system"
	// keysAndRanges are the settings with which core does all of kube-controller-manager's work.
	keysAndRanges = `
  identity: {rootCAFile: /pki/ca.crt, serviceAccountKeyFile: /pki/sa.key, signingCA: {certFile: /pki/ca.crt, keyFile: /pki/ca.key}}
  nodes: {allocateCIDRs: true, clusterCIDR: 10.244.0.0/16, serviceCIDR: 10.96.0.0/16}`
	keysMount = "mounts: [{secret: cluster-keys, path: /pki}]"
)

var deployed = []string{"core", "gc", "composition"}

// release is one version of what an operator deploys.
type release struct {
	tag string
	// settings are top-level keys of the config file, indented by two spaces.
	settings string
	// coreNodes selects the nodes of the slice core.
	coreNodes string
}

// installer is a way to deploy flyball as pods.
type installer interface {
	apply(*testing.T, *cluster, release)
	uninstall(*testing.T, *cluster)
}

func tempFile(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "file.yaml")
	testbed.Must(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

type chart struct{}

func (chart) helm(t *testing.T, c *cluster, args ...string) {
	t.Helper()
	cmd := testbed.Command(os.Getenv("HELM"), append(args, "--kubeconfig", c.Kubeconfig, "--namespace", system)...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("helm %s: %v\n%s", args[0], err, out)
	}
}

func (h chart) apply(t *testing.T, c *cluster, r release) {
	t.Helper()
	values := fmt.Sprintf("image: %s:%s\nslices: {gc: {enabled: true}, core: {enabled: true, %s, nodeSelector: {%s}}}\n", flyballImage, r.tag, keysMount, r.coreNodes)
	if r.settings != "" {
		values += "settings:" + r.settings
	}
	h.helm(t, c, "upgrade", "--install", "--wait", "--timeout=8m", "--values", tempFile(t, values), "flyball", testbed.Root("deploy", "helm", "flyball"))
}

func (h chart) uninstall(t *testing.T, c *cluster) {
	h.helm(t, c, "uninstall", "flyball")
	c.Kubectl(t, "delete", "namespace", system, "--timeout=5m")
}

type manifests struct{ applied string }

func (m *manifests) apply(t *testing.T, c *cluster, r release) {
	t.Helper()
	config := tempFile(t, `
  apiVersion: flyball.io/v1alpha1
  kind: Config
  slices:
    - {name: gc, controllers: [garbagecollector]}
    - {name: core, controllers: [core, -garbagecollector, bootstrapsigner, tokencleaner], `+keysMount+`}
    - {name: composition, controllers: [composition]}
    - {name: roles, controllers: [role-follower]}`+r.settings)
	values := tempFile(t, "slices: {core: {nodeSelector: {"+r.coreNodes+"}}}")
	cmd := testbed.Command(testbed.Root("bin", "flyball"), "manifests", "--kubeconfig", c.Kubeconfig, "--config", config, "--values", values, "--image", flyballImage+":"+r.tag)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	testbed.Must(t, err)
	m.applied = string(out)
	c.Kubectl(t, "apply", "-f", tempFile(t, m.applied))
}

func (m *manifests) uninstall(t *testing.T, c *cluster) {
	c.Kubectl(t, "delete", "--ignore-not-found", "--timeout=5m", "-f", tempFile(t, m.applied))
}

// TestAsPods takes flyball from its installation beside kube-controller-manager to its removal.
func TestAsPods(t *testing.T) {
	t.Run("chart", func(t *testing.T) { testAsPods(t, chart{}) })
	t.Run("manifests", func(t *testing.T) { testAsPods(t, &manifests{}) })
}

func testAsPods(t *testing.T, packages installer) {
	c := start(t, "--no-hello", "--spares=1")
	c.Kubectl(t, "create", "namespace", system)
	c.on(t, "node-1", "kubectl", "-n", system, "create", "secret", "generic", "cluster-keys",
		"--from-file=/etc/kubernetes/pki/ca.crt", "--from-file=/etc/kubernetes/pki/ca.key", "--from-file=/etc/kubernetes/pki/sa.key")
	deploy := func(t *testing.T, r release) {
		t.Helper()
		packages.apply(t, c, r)
		for _, slice := range deployed {
			c.Kubectl(t, "-n", system, "rollout", "status", "--timeout=8m", "deployment/flyball-"+slice)
		}
	}
	// Each step needs the one before.
	step := func(name string, test func(t *testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	step("without keys it names what is missing and an incumbent that returns gets its Lease", func(t *testing.T) {
		deploy(t, release{tag: "v1"})
		c.expectApart(t)
		c.stopIncumbent(t)
		c.awaitManager(t, true)
		status, _ := c.flyball("status") // It fails, since controllers are missing.
		for _, name := range []string{"certificatesigningrequest-signing-controller", "node-ipam-controller", "serviceaccount-token-controller"} {
			if !strings.Contains(status, name) {
				t.Errorf("status does not name %s:\n%s", name, status)
			}
		}
		c.expectWork(t)
		c.startIncumbent(t)
		c.awaitManager(t, false)
	})

	step("with keys it takes over and a node joins", func(t *testing.T) {
		deploy(t, release{tag: "v1", settings: keysAndRanges})
		c.expectApart(t)
		c.stopIncumbent(t)
		c.awaitManager(t, true)
		c.startIncumbent(t)
		defer c.followLease(t)()
		c.do(t, "join", "node-3")
		c.awaitUntainted(t, "node-3")
		if status, err := c.flyball("status"); err != nil {
			t.Errorf("status: %v\n%s", err, status)
		}
	})

	step("it upgrades itself", func(t *testing.T) {
		defer c.followLease(t)()
		deploy(t, release{tag: "v2", settings: keysAndRanges})
		c.expectApart(t)
		c.expectWork(t)
	})

	step("it outlives the node of one replica", func(t *testing.T) {
		defer c.followLease(t)()
		node := sets.List(c.nodesOf(t, "core").Delete("node-1"))[0]
		c.do(t, "stop", node)
		eventually(t, func() error {
			taints := c.Kubectl(t, "get", "node", node, "--output=jsonpath={.spec.taints[*].effect}")
			return testbed.Equal("the lost node is tainted NoExecute", strings.Contains(taints, "NoExecute"), true)
		})
		c.expectWork(t)
		c.do(t, "resume", node)
		c.awaitUntainted(t, node)
	})

	step("the incumbent takes over when every replica of core is lost", func(t *testing.T) {
		deploy(t, release{tag: "v2", settings: keysAndRanges, coreNodes: "kubernetes.io/hostname: node-3"})
		eventually(t, func() error {
			return testbed.Equal("core's nodes", strings.Join(sets.List(c.nodesOf(t, "core")), " "), "node-3")
		})
		c.awaitManager(t, true)
		c.do(t, "stop", "node-3")
		lost := time.Now()
		c.awaitManager(t, false)
		t.Logf("the incumbent had its Lease after %v", time.Since(lost).Round(time.Second))
		if time.Since(lost) > 45*time.Second {
			t.Fail()
		}
		c.expectWork(t)
		c.do(t, "resume", "node-3")
		c.awaitUntainted(t, "node-3")
	})

	step("it is uninstalled while it runs the cluster", func(t *testing.T) {
		c.Kubectl(t, "-n", system, "rollout", "status", "--timeout=5m", "deployment/flyball-core")
		c.stopIncumbent(t)
		c.awaitManager(t, true)
		c.startIncumbent(t)
		packages.uninstall(t, c)
		c.awaitManager(t, false)
		c.expectWork(t)
		left := c.Kubectl(t, "get", "pods,clusterroles,clusterrolebindings,roles,rolebindings,flowschemas", "--all-namespaces", "--output=name")
		if strings.Contains(left, "flyball") {
			t.Errorf("something of flyball's is left:\n%s", left)
		}
	})
}

const parkedManifest = "/etc/kubernetes/kube-controller-manager.yaml"

func (c *cluster) stopIncumbent(t *testing.T) {
	t.Helper()
	c.on(t, "node-1", "mv", managerManifest, parkedManifest)
}

// startIncumbent returns once kube-controller-manager runs, as a standby or not.
func (c *cluster) startIncumbent(t *testing.T) {
	t.Helper()
	c.on(t, "node-1", "mv", parkedManifest, managerManifest)
	eventually(t, func() error {
		return c.command("exec", "node-1", "--", "curl", "--silent", "--fail", "--insecure", "https://127.0.0.1:10257/healthz").Run()
	})
}

// followLease returns a function that fails the test if the Lease has been anyone's but flyball's since the call.
func (c *cluster) followLease(t *testing.T) (check func()) {
	t.Helper()
	c.awaitManager(t, true)
	// An incumbent never gives the Lease back, so a look at the end sees any loss.
	return func() {
		holder, err := c.leaseHolder(t)
		if err != nil || !strings.HasPrefix(holder, "flyball_") {
			t.Errorf("the Lease has passed to %q: %v", holder, err)
		}
	}
}

// nodesOf returns the nodes of the slice's pods, those that are stopping included.
func (c *cluster) nodesOf(t *testing.T, slice string) sets.Set[string] {
	t.Helper()
	pods, err := c.Client.CoreV1().Pods(system).List(t.Context(), metav1.ListOptions{LabelSelector: "flyball.io/slice=" + slice})
	testbed.Must(t, err)
	nodes := sets.New[string]()
	for _, pod := range pods.Items {
		nodes.Insert(pod.Spec.NodeName)
	}
	return nodes
}

// expectApart waits for the old pods to go, and fails the test unless each slice then has a node for each of its two replicas.
func (c *cluster) expectApart(t *testing.T) {
	t.Helper()
	for _, slice := range deployed {
		eventually(t, func() error {
			pods := c.Kubectl(t, "-n", system, "get", "pods", "--selector=flyball.io/slice="+slice, "--output=name")
			return testbed.Equal("pods of "+slice, len(strings.Fields(pods)), 2)
		})
		testbed.Must(t, testbed.Equal("nodes of "+slice, c.nodesOf(t, slice).Len(), 2))
	}
}

// expectWork fails the test unless some program rolls a Deployment out, and collects its pods afterwards.
func (c *cluster) expectWork(t *testing.T) {
	t.Helper()
	namespace := c.Namespace(t)
	c.Apply(t, namespace, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: probe}
spec:
  selector: {matchLabels: {app: probe}}
  template:
    metadata: {labels: {app: probe}}
    spec: {nodeName: node-1, containers: [{name: main, image: "registry.k8s.io/pause:3.10.2"}]}`)
	c.Kubectl(t, "-n", namespace, "rollout", "status", "--timeout=2m", "deployment/probe")
	c.Kubectl(t, "-n", namespace, "delete", "--cascade=foreground", "--timeout=2m", "deployment/probe")
}
