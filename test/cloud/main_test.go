// Package cloud tests the cloud controllers against the API server.
package cloud

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/flyball-io/flyball/app"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == vendorProgram {
		app.Main()
	}
	testbed.Main(m, "--nodes=0")
}

const (
	initialiser, lifecycle, balancers, routes = "cloud-node", "cloud-node-lifecycle", "service", "route"

	period    = 100 * time.Millisecond
	finalizer = "service.kubernetes.io/load-balancer-cleanup"
)

// cluster is the sandbox, with no Nodes or load balancers but those that a test makes.
type cluster struct {
	*testing.T
	*testbed.Bed
	stock     bool
	namespace string
	config    *config.Config
}

func emptyCluster(t *testing.T) cluster {
	c := cluster{T: t, Bed: testbed.Shared(t), config: &config.Config{TypeMeta: config.FileType}}
	c.config.Nodes = config.NodeSettings{ClusterCIDR: "10.8.0.0/16,fd00:8::/48", MonitorPeriod: metav1.Duration{Duration: period}}
	c.config.Cloud = config.CloudSettings{AddressPeriod: metav1.Duration{Duration: period}, RoutePeriod: metav1.Duration{Duration: period}}
	c.namespace = c.Namespace(t)
	return c
}

func underBothRoles(t *testing.T, test func(cluster)) {
	for _, role := range []string{"generated", "stock"} {
		t.Run(role, func(t *testing.T) {
			c := emptyCluster(t)
			c.stock = role == "stock"
			test(c)
		})
	}
}

// slice resolves the controllers as a process of their own would, with a provider of its own.
func (c cluster) slice(names ...string) loop.Slice {
	name := fmt.Sprint(names[0], "-", len(names))
	c.config.Slices = []config.SliceConfig{{Name: name, Controllers: names}}
	slice, err := manager.Slice(c.config, name)
	testbed.Must(c, err)
	return slice
}

func (c cluster) run(name string) *testbed.Process {
	if c.stock {
		return c.RunStock(c, c.slice(name).Controllers...)
	}
	p := testbed.NewProcess(c)
	c.Start(c, p, loop.Options{Slice: c.slice(name)})
	p.Await(c, health.Active)
	return p
}

// useStatic chooses the static provider, or replaces its file.
func (c cluster) useStatic(text string) {
	if c.config.Cloud.ConfigFile == "" {
		c.config.Cloud.Provider, c.config.Cloud.ConfigFile = "static", filepath.Join(c.TempDir(), "static.yaml")
	}
	path := c.config.Cloud.ConfigFile
	testbed.Must(c, os.WriteFile(path+".new", []byte("apiVersion: flyball.io/v1alpha1\nkind: StaticCloud\n"+text), 0o600))
	testbed.Must(c, os.Rename(path+".new", path))
}

// await waits until read gives the text.
func (c cluster) await(read func() string, want string) {
	c.Helper()
	testbed.Eventually(c, func() error { return testbed.Equal("state", read(), want) })
}

// stays checks that read gives the text for some periods.
func (c cluster) stays(read func() string, want string) {
	c.Helper()
	testbed.Consistently(c, 4*period, func() error { return testbed.Equal("state", read(), want) })
}

func (c cluster) awaitHealth(p *testbed.Process) {
	c.Helper()
	testbed.Eventually(c, func() error {
		if slices.ContainsFunc(p.Reports(), func(r health.Report) bool { return len(r.Problems) > 0 }) {
			return fmt.Errorf("degraded: %+v", p.Reports())
		}
		return nil
	})
}

func writes(p *testbed.Process) int {
	return len(p.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Resource != "events" && r.Resource != "leases" }))
}

var uninitialised = corev1.NodeSpec{Taints: []corev1.Taint{{Key: cloudapi.TaintExternalCloudProvider, Value: "true", Effect: corev1.TaintEffectNoSchedule}}}

func withRanges(cidrs ...string) corev1.NodeSpec {
	return corev1.NodeSpec{PodCIDR: cidrs[0], PodCIDRs: cidrs}
}

func (c cluster) addNode(name string, ready corev1.ConditionStatus, spec corev1.NodeSpec) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
	_, err := c.Client.CoreV1().Nodes().Create(c.Context(), node, metav1.CreateOptions{})
	testbed.Must(c, err)
}

func (c cluster) patchNode(name, patch string, subresource ...string) {
	_, err := c.Client.CoreV1().Nodes().Patch(c.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	testbed.Must(c, err)
}

func (c cluster) deleteNode(name string) {
	testbed.Must(c, c.Client.CoreV1().Nodes().Delete(c.Context(), name, metav1.DeleteOptions{}))
}

// node describes what the cloud controllers set on a Node.
func (c cluster) node(name string) func() string {
	return func() string {
		node, err := c.Client.CoreV1().Nodes().Get(c.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "gone"
		}
		testbed.Must(c, err)
		words := []string{node.Spec.ProviderID, node.Labels[corev1.LabelTopologyRegion], node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelInstanceTypeStable]}
		for _, a := range node.Status.Addresses {
			words = append(words, a.Address)
		}
		for _, taint := range node.Spec.Taints {
			if rest, ours := strings.CutPrefix(taint.Key, "node.cloudprovider.kubernetes.io/"); ours {
				words = append(words, rest)
			}
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeNetworkUnavailable {
				words = append(words, condition.Reason+"="+string(condition.Status))
			}
		}
		return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
	}
}

// addService makes one of type LoadBalancer. metadata and spec are further keys, in YAML's flow style.
func (c cluster) addService(name, metadata, spec string) {
	c.Apply(c, c.namespace, fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s, %s}\nspec: {type: LoadBalancer, ports: [{port: 80}], %s}", name, metadata, spec))
}

func (c cluster) patchService(name, patch string, subresource ...string) {
	_, err := c.Client.CoreV1().Services(c.namespace).Patch(c.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	testbed.Must(c, err)
}

func (c cluster) deleteService(name string) {
	testbed.Must(c, c.Client.CoreV1().Services(c.namespace).Delete(c.Context(), name, metav1.DeleteOptions{}))
}

// service gives a Service's addresses, and "held" if it has the finalizer.
func (c cluster) service(name string) func() string {
	return func() string {
		s, err := c.Client.CoreV1().Services(c.namespace).Get(c.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "gone"
		}
		testbed.Must(c, err)
		var words []string
		for _, ingress := range s.Status.LoadBalancer.Ingress {
			words = append(words, ingress.IP+ingress.Hostname)
		}
		if slices.Contains(s.Finalizers, finalizer) {
			words = append(words, "held")
		}
		return strings.Join(words, " ")
	}
}
