package cli_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

// TestAFileDoesWhatFrontEndsDo runs a slice from a config file alone, under the roles and the policy that are printed for it.
func TestAFileDoesWhatFrontEndsDo(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, "--nodes=0")
	const slices = `
apiVersion: flyball.io/v1alpha1
kind: Config
slices:
  - {name: main, controllers: [replicaset, service-ca-cert-publisher], incumbents: [{namespace: other, name: main, controllers: [core], createNamespace: true}]}
  - {name: gc, controllers: [garbagecollector], incumbents: [{namespace: default, name: gc, controllers: [core]}]}
leaseDuration: 30s
openShift: {}
`
	const stock = "client: {stockAccounts: true}\n"
	bed.Apply(t, "", flyball(t, "rbac", "--kubeconfig", bed.Kubeconfig, "--slice=main", "--config", file(t, slices+stock+"serve: {https: {}}")).exits(t, 0).out)
	bed.Apply(t, "", flyball(t, "rbac", "--kubeconfig", bed.Kubeconfig, "--slice=gc", "--admission-policy", "--config", file(t, slices)).exits(t, 0).out)
	credentials := func(slice string) string {
		return testbed.Kubeconfig(t, bed.AsAccount(t, rbac.Namespace, rbac.Account(slice)))
	}

	secure, probes := testbed.FreeAddress(t), testbed.FreeAddress(t)
	_, port, _ := net.SplitHostPort(secure)
	main := background(t, linkTo(t, "flyball"), "run", "--slice=main", "--config", file(t, slices+stock+fmt.Sprintf(`
startPatience: 10s
cluster: {kubeconfig: %[1]q}
log: {format: klog, klogFlags: [--logging-format=json]}
libraryGates: {ComponentStatusz: false}
serve:
  address: ""
  probeAddress: %[2]q
  https: {flags: [--bind-address=127.0.0.1, --secure-port=%[3]s, --authentication-kubeconfig=%[1]s, --authorization-kubeconfig=%[1]s]}
`, credentials("main"), probes, port)))
	background(t, linkTo(t, "flyball"), "run", "--slice=gc", "--serve=", "--kubeconfig", credentials("gc"), "--config", file(t, slices+"startPatience: 10s"))

	bed.ApplyObject(t, "default", replicaSet("web", 1))
	bed.Apply(t, "default", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	testbed.Eventually(t, func() error { return testbed.Equal("pods", len(bed.Pods(t, "default")), 1) })
	bed.Kubectl(t, "delete", "--namespace=default", "replicaset/web")
	testbed.Eventually(t, func() error { return testbed.Equal("pods", len(bed.Pods(t, "default")), 0) })
	for _, lease := range [][2]string{{"other", "main"}, {"default", "gc"}} {
		// A renewal is an update, which the policy sees.
		testbed.Eventually(t, func() error {
			times := strings.Fields(bed.Kubectl(t, "get", "lease", "--ignore-not-found", "-n", lease[0], lease[1], "-o", "jsonpath={.spec.acquireTime} {.spec.renewTime}"))
			return testbed.Equal(lease[1]+" has been renewed", len(times) == 2 && times[1] > times[0], true)
		})
	}

	admin, anonymous := trusting(t, bed.REST), trusting(t, rest.AnonymousClientConfig(bed.REST))
	for _, tt := range []struct {
		client *http.Client
		url    string
		want   int
	}{
		{admin, "https://" + secure + "/metrics", http.StatusOK},
		{anonymous, "https://" + secure + "/metrics", http.StatusForbidden},
		{admin, "https://" + secure + "/flagz", http.StatusOK},
		{admin, "https://" + secure + "/statusz", http.StatusNotFound},
		{http.DefaultClient, "http://" + probes + "/readyz", http.StatusOK},
		{http.DefaultClient, "http://" + probes + "/metrics", http.StatusNotFound},
	} {
		testbed.Eventually(t, func() error { return testbed.Equal(tt.url, get(t, tt.client, tt.url).code, tt.want) })
	}
	contains(t, main.Log(t), `"msg":"starting"`)
}
