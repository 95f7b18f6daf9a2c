//go:build extended

package real

import (
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/flyball-io/flyball/test/testbed"
)

const (
	patches         = "/etc/kubernetes/patches"
	managerManifest = "/etc/kubernetes/manifests/kube-controller-manager.yaml"
)

// swap rewrites the control plane's static pods as the manual says, with the patches folder or without it.
func (c *cluster) swap(t *testing.T, flags ...string) {
	t.Helper()
	c.on(t, "node-1", append([]string{"kubeadm", "upgrade", "node", "phase", "control-plane", "--certificate-renewal=false"}, flags...)...)
}

// awaitManager waits until flyball, or else another program, holds the Lease.
func (c *cluster) awaitManager(t *testing.T, flyball bool) {
	t.Helper()
	eventually(t, func() error {
		holder, err := c.leaseHolder(t)
		if err == nil && (holder == "" || strings.HasPrefix(holder, "flyball_") != flyball) {
			return fmt.Errorf("the Lease is held by %q", holder)
		}
		return err
	})
}

// TestSwap replaces each program by the other in the middle of a rolling update.
func TestSwap(t *testing.T) {
	c := start(t, "--no-hello")
	testbed.Must(t, os.CopyFS(c.file("node-1", patches), os.DirFS(testbed.Root("examples", "kubeadm", "patches"))))
	resting, rolling := c.deployApp(t), c.deployApp(t)
	// At this pace a rollout outlasts the old program.
	c.Kubectl(t, "-n", rolling.namespace, "patch", "deployment/web", `--patch={"spec":{"minReadySeconds":8}}`)
	requests := rolling.sendTraffic(t)

	for _, step := range []struct {
		name    string
		flyball bool
		flags   []string
	}{
		{"to flyball", true, []string{"--patches=" + patches}},
		{"and back", false, nil},
	} {
		t.Run(step.name, func(t *testing.T) {
			before := uids(resting.awaitRollout(t))
			old := uids(rolling.awaitRollout(t))
			recording := rolling.record(t)
			rolling.release(t)
			c.swap(t, step.flags...)
			c.awaitManager(t, step.flyball)
			pods, err := rolling.pods(t)
			testbed.Must(t, err)
			if uids(pods).Intersection(old).Len() == 0 {
				t.Error("the rollout was over before the swap")
			}
			rolling.awaitRollout(t)
			testbed.Must(t, testbed.Equal("history", recording(), history{fewestReady: replicas, mostAlive: replicas + 1, made: replicas}))
			requests.expectNoLoss(t)
			if !uids(resting.awaitRollout(t)).Equal(before) {
				t.Error("pods at rest were replaced")
			}
		})
	}
}

// TestKubeadm takes a cluster that was made with flyball through what kubeadm does in later years.
func TestKubeadm(t *testing.T) {
	// The images of both versions have the same programs, but kubeadm replaces every static pod as in any upgrade.
	c := start(t, withFlyball, "--no-hello", "--image-tag=v1.37.1", "--spares=1")
	c.awaitManager(t, true)
	a := c.deployApp(t)
	version := strings.TrimSpace(c.on(t, "node-1", "kubeadm", "version", "--output=short"))
	upgrade := []string{"kubeadm", "upgrade", "apply", version, "--yes", "--ignore-preflight-errors=SystemVerification"}

	t.Run("upgrade apply with the patches folder", func(t *testing.T) {
		before := uids(a.awaitRollout(t))
		c.on(t, "node-1", append(upgrade, "--patches="+patches)...)
		c.Kubectl(t, "-n", metav1.NamespaceSystem, "rollout", "status", "daemonset/kube-proxy", "--timeout=5m")
		eventually(t, func() error {
			images := c.Kubectl(t, "-n", metav1.NamespaceSystem, "get", "pods", "--output=jsonpath={..spec.containers[*].image}")
			if strings.Contains(images, "v1.37.1") || !strings.Contains(images, flyballImage) {
				return fmt.Errorf("the images are %s", images)
			}
			return nil
		})
		c.awaitManager(t, true)
		if !uids(a.awaitRollout(t)).Equal(before) {
			t.Error("pods at rest were replaced")
		}
	})

	t.Run("renewal of the control plane's certificates", func(t *testing.T) {
		file := c.file("node-1", "/etc/kubernetes/controller-manager.conf")
		before, err := os.ReadFile(file)
		testbed.Must(t, err)
		c.on(t, "node-1", "kubeadm", "certs", "renew", "all")
		if after, err := os.ReadFile(file); err != nil || string(after) == string(before) {
			t.Fatalf("the controller manager's certificate was not renewed: %v", err)
		}
		// kubeadm asks for a restart. This one also has kubelets' certificates last so briefly that the next step sees a renewal.
		holder, err := c.leaseHolder(t)
		testbed.Must(t, err)
		c.on(t, "node-1", "sed", "-i", `s/^    - kube-controller-manager$/&\n    - --cluster-signing-duration=150s/`, managerManifest)
		eventually(t, func() error {
			now, err := c.leaseHolder(t)
			if err == nil && (now == holder || now == "") {
				return fmt.Errorf("the Lease is held by %q", now)
			}
			return err
		})
		a.release(t)
		a.awaitRollout(t)
	})

	t.Run("join, and renewal of the kubelet's certificate", func(t *testing.T) {
		c.do(t, "join", "node-3")
		first := c.kubeletCertificate(t, "node-3")
		eventually(t, func() error {
			if c.kubeletCertificate(t, "node-3").Equal(first) {
				return fmt.Errorf("the kubelet has its first certificate, which ends at %v", first.NotAfter)
			}
			return nil
		})
		c.awaitUntainted(t, "node-3")
		c.Kubectl(t, "-n", a.namespace, "run", "newcomer", "--image="+busyboxImage, "--restart=Never", `--overrides={"spec":{"nodeName":"node-3"}}`,
			"--", "sh", "-c", "for i in $(seq 30); do timeout 3 wget -q -O- http://web/hostname && exit; sleep 1; done; exit 1")
		c.Kubectl(t, "-n", a.namespace, "wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/newcomer", "--timeout=3m")
	})

	t.Run("upgrade apply without it brings the real program back", func(t *testing.T) {
		c.on(t, "node-1", upgrade...)
		c.awaitManager(t, false)
	})
}

func (c *cluster) kubeletCertificate(t *testing.T, node string) *x509.Certificate {
	t.Helper()
	certificates, err := cert.ParseCertsPEM([]byte(c.on(t, node, "cat", "/var/lib/kubelet/pki/kubelet-client-current.pem")))
	testbed.Must(t, err)
	return certificates[0]
}
