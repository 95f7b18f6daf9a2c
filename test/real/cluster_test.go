//go:build extended

package real

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// The images of the nodes' registry have these programs under any tag that looks like a version.
const (
	flyballImage = "registry.example/flyball"
	busyboxImage = "docker.io/library/busybox:1.37"
	agnhostImage = "registry.k8s.io/e2e-test-images/agnhost:2.66"
)

// patience bounds a wait for real kubelets, whose back-offs and grace periods are long.
const patience = 5 * time.Minute

// withFlyball makes flyball the controller manager, by the patches folder that the manual gives.
var withFlyball = "--patches=" + testbed.Root("examples", "kubeadm", "patches")

// cluster is a running `flyball-real up`. Its nodes are node-1, which has the control plane, node-2 and so on.
// Tests reach the addresses of pods, Services and nodes only from inside a node.
type cluster struct {
	*testbed.Bed
	dir string
	up  *exec.Cmd
	// banner is what `up` printed.
	banner string
}

// start brings a cluster up for the test, with the real kube-controller-manager unless the flags include withFlyball.
func start(t *testing.T, flags ...string) *cluster {
	t.Helper()
	c := &cluster{dir: t.TempDir()}
	c.up = c.command(append([]string{"up"}, flags...)...)
	out, err := c.up.StdoutPipe()
	testbed.Must(t, err)
	var stderr bytes.Buffer
	c.up.Stderr = &stderr
	testbed.Must(t, c.up.Start())
	t.Cleanup(func() {
		if t.Failed() && c.Bed != nil {
			c.describe(t)
		}
		_ = c.up.Process.Signal(syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, out)
		_ = c.up.Wait()
	})
	for lines := bufio.NewScanner(out); lines.Scan(); {
		c.banner += lines.Text() + "\n"
		if strings.HasPrefix(lines.Text(), "Ctrl-C") {
			c.Bed, err = testbed.Open(c.dir, "real")
			testbed.Must(t, err)
			return c
		}
	}
	_ = c.up.Wait()
	t.Fatalf("the cluster did not start: %s%s", c.banner, &stderr)
	return nil
}

// command prepares a run of flyball-real on this cluster.
func (c *cluster) command(args ...string) *exec.Cmd {
	return testbed.Command(testbed.Root("bin", "flyball-real"), append([]string{"--dir", c.dir}, args...)...)
}

// do runs a command of flyball-real, such as "stop", "resume" or "join", and returns its output.
func (c *cluster) do(t *testing.T, args ...string) string {
	t.Helper()
	out, err := c.command(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("flyball-real %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// on runs a program in a node, and returns its output.
func (c *cluster) on(t *testing.T, node string, argv ...string) string {
	t.Helper()
	return c.do(t, append([]string{"exec", node, "--"}, argv...)...)
}

// file returns where this machine sees a file of the node's disk.
func (c *cluster) file(node, path string) string { return filepath.Join(c.Dir, node, path) }

// flyball runs a command of flyball's as the administrator. Some of them report by their exit status, which is the error.
func (c *cluster) flyball(args ...string) (string, error) {
	cmd := testbed.Command(testbed.Root("bin", "flyball"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// leaseHolder returns who holds kube-controller-manager's Lease.
func (c *cluster) leaseHolder(t *testing.T) (string, error) {
	lease, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "kube-controller-manager", metav1.GetOptions{})
	if err != nil || lease.Spec.HolderIdentity == nil {
		return "", err
	}
	return *lease.Spec.HolderIdentity, nil
}

// describe logs what helps to explain a failure.
func (c *cluster) describe(t *testing.T) {
	for _, args := range [][]string{
		{"get", "nodes,pods", "--all-namespaces", "--output=wide"},
		{"logs", "--namespace=kube-system", "--selector=component=kube-controller-manager", "--tail=15"},
	} {
		out, _ := c.KubectlCommand(append(args, "--request-timeout=10s")...).CombinedOutput() // Its error is in the output.
		t.Logf("kubectl %s:\n%s", strings.Join(args, " "), out[:min(len(out), 12000)])
	}
}

// eventually is testbed.Eventually with the patience for real kubelets.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	testbed.Within(t, patience, check)
}

func isReady(pod corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}
