//go:build extended

package application

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/test/testbed"
)

// Namespace is where the chart is installed.
const Namespace = "shop"

// patience bounds one command of Helm's or flyball's.
const patience = 5 * time.Minute

var (
	flyball = testbed.Root("bin", "flyball")
	config  = testbed.Root("test", "application", "flyball.yaml")
	chart   = testbed.Root("test", "application", "shop")
)

// RunFlyball runs the core controllers and federation on a cluster of the sandbox, under their generated role.
func RunFlyball(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	bed.Apply(t, "", run(t, 0, flyball, "rbac", "--config", config, "--kubeconfig", bed.Kubeconfig))
	kubeconfig := testbed.Kubeconfig(t, bed.AsAccount(t, "flyball-system", "flyball-main"))
	cmd := testbed.Command(flyball, "run", "--config", config, "--slice", "main", "--serve", testbed.FreeAddress(t), "--kubeconfig", kubeconfig)
	testbed.Background(t, cmd).AwaitWork(t, bed)
}

// run returns what the program has printed, and fails the test unless it ends with the status.
func run(t *testing.T, status int, program string, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := testbed.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s %s: %v, want exit status %d\n%s%s", program, strings.Join(args, " "), err, status, &stdout, &stderr)
	}
	return stdout.String()
}

// Hub is a shared hub on which all of Namespace is federated.
type Hub struct{ *testbed.Bed }

// NewHub runs flyball on the sandbox's cluster, and joins the members under their names.
func NewHub(t *testing.T, bed *testbed.Bed, members map[string]*testbed.Bed) Hub {
	t.Helper()
	h := Hub{bed}
	RunFlyball(t, bed)
	for name, m := range members {
		h.Flyball(t, 0, "join", name, "--member-kubeconfig", m.Kubeconfig)
	}
	h.Kubectl(t, "wait", "--for=condition=Ready", "--timeout="+patience.String(), "clusters.flyball.io", "--all")
	h.Apply(t, "", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {flyball.io/federate: all}}}", Namespace))
	return h
}

// Flyball runs a command as the administrator, and fails the test unless it ends with the status.
func (h Hub) Flyball(t *testing.T, status int, args ...string) string {
	t.Helper()
	return run(t, status, flyball, append(args, "--kubeconfig", h.Kubeconfig)...)
}

// Drain waits until the member is drained, or until what is left there has nowhere to go.
func (h Hub) Drain(t *testing.T, status int, member string) string {
	t.Helper()
	return h.Flyball(t, status, "drain", member, "--timeout="+patience.String())
}

// Helm runs a command of the program that $HELM names, with --wait.
func (h Hub) Helm(t *testing.T, args ...string) {
	t.Helper()
	run(t, 0, os.Getenv("HELM"), append(args, "--wait", "--timeout="+patience.String(), "--namespace", Namespace, "--kubeconfig", h.Kubeconfig)...)
}

// Install installs the chart as the release "shop". Its CRD is in no namespace, so that is opted in by itself.
func (h Hub) Install(t *testing.T, flags ...string) {
	t.Helper()
	h.Helm(t, append([]string{"install", "shop", chart}, flags...)...)
	h.Kubectl(t, "label", "crd/catalogs.shop.example.com", "flyball.io/federate=true")
}

// Addresses returns those of the front end that service DNS would publish, by member.
func (h Hub) Addresses(ctx context.Context) (map[string]string, error) {
	service, err := h.Client.CoreV1().Services(Namespace).Get(ctx, "front", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var published struct {
		Items []struct {
			Cluster string
			Items   []struct{ IP string }
		}
	}
	if err := json.Unmarshal([]byte(service.Annotations[v1alpha1.ServiceIngressesAnnotation]), &published); err != nil {
		return nil, fmt.Errorf("read the front end's addresses: %w", err)
	}
	addresses := map[string]string{}
	for _, member := range published.Items {
		for _, address := range member.Items {
			addresses[member.Cluster] = address.IP
		}
	}
	return addresses, nil
}

// AwaitAddresses waits until exactly the members have their address published.
func (h Hub) AwaitAddresses(t *testing.T, members ...string) {
	t.Helper()
	testbed.Within(t, patience, func() error {
		addresses, err := h.Addresses(t.Context())
		if err != nil {
			return err
		}
		return testbed.Equal("members with an address", fmt.Sprint(slices.Sorted(maps.Keys(addresses))), fmt.Sprint(slices.Sorted(slices.Values(members))))
	})
}
