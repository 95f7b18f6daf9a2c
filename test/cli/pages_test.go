package cli_test

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	kcmconfig "k8s.io/kube-controller-manager/config/v1alpha1"

	"github.com/flyball-io/flyball/test/testbed"
)

func TestDiagnosticPages(t *testing.T) {
	bed := testbed.Shared(t)
	p, url := frontEnd(t, append(kubeadmFlags(bed), "--concurrent-gc-syncs=7", "--node-monitor-grace-period=41s", "--node-monitor-period=0")...)
	administrator := trusting(t, bed.REST)
	page := func(path string) string { return awaitCode(t, administrator, url+path, http.StatusOK).body }

	page("/healthz/replicaset-controller")
	awaitCode(t, administrator, url+"/healthz/selinux-warning-controller", http.StatusNotFound)
	contains(t, page("/healthz?verbose"), "[+]leaderElection ok", "[+]replicaset-controller ok", "healthz check passed")
	contains(t, page("/metrics/slis"), `kubernetes_healthcheck{name="leaderElection",type="healthz"} 1`,
		`kubernetes_healthchecks_total{name="replicaset-controller",status="success",type="healthz"} 1`)
	contains(t, page("/flagz"), "kube-controller-manager flagz", "node-monitor-grace-period", "41s")
	contains(t, page("/statusz"), "kube-controller-manager statusz", "Emulation version", "/configz /flagz /healthz /livez /metrics /readyz")

	var configs map[string]kcmconfig.KubeControllerManagerConfiguration
	testbed.Must(t, json.Unmarshal([]byte(page("/configz")), &configs))
	config := configs["kubecontrollermanager.config.k8s.io"]
	testbed.Must(t, cmp.Or(
		testbed.Equal("kind", config.Kind, "KubeControllerManagerConfiguration"),
		testbed.Equal("workers that were given", config.GarbageCollectorController.ConcurrentGCSyncs, 7),
		testbed.Equal("workers that were not", config.DeploymentController.ConcurrentDeploymentSyncs, 16),
		testbed.Equal("grace", config.NodeLifecycleController.NodeMonitorGracePeriod.Duration.String(), "41s"),
		testbed.Equal("a replaced value", config.NodeLifecycleController.NodeMonitorPeriod.Duration.String(), "5s"),
		testbed.Equal("range", config.KubeCloudShared.ClusterCIDR, "10.244.0.0/16"),
	))
	contains(t, p.Log(t), "this flag's value is replaced", "--node-monitor-period")

	// At this verbosity the library logs the checks that it installs for each probe.
	const detail = "Installing health checkers"
	testbed.Must(t, testbed.Equal("details are logged", strings.Contains(p.Log(t), detail), false))
	put, err := http.NewRequestWithContext(t.Context(), http.MethodPut, url+"/debug/flags/v", strings.NewReader("5"))
	testbed.Must(t, err)
	response, err := administrator.Do(put)
	testbed.Must(t, err)
	testbed.Must(t, cmp.Or(response.Body.Close(), testbed.Equal("status", response.StatusCode, http.StatusOK)))
	page("/healthz")
	p.AwaitLog(t, detail)
}

func TestGatesSwitchPagesOff(t *testing.T) {
	bed := testbed.Shared(t)
	_, url := frontEnd(t, append(kubeadmFlags(bed), "--feature-gates=ComponentFlagz=false,ComponentStatusz=false")...)
	awaitCode(t, trusting(t, bed.REST), url+"/flagz", http.StatusNotFound)
	awaitCode(t, trusting(t, bed.REST), url+"/statusz", http.StatusNotFound)
}
