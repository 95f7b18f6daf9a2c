//go:build extended

package packages

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/flyball-io/flyball/test/testbed"
)

// serve runs a slice of the config as the administrator, and returns the process and its URL.
func serve(t *testing.T, bed *testbed.Bed, config, slice string) (*testbed.Running, string) {
	address := testbed.FreeAddress(t)
	process := testbed.Program{Name: slice, Command: func(testing.TB, *testbed.Bed) []string {
		return []string{flyball, "run", "--serve", address, "--config", config, "--slice", slice, "--kubeconfig", bed.Kubeconfig}
	}}.Start(t, bed)
	process.AwaitLog(t, "joined")
	return process, "http://" + address
}

func fetch(t *testing.T, url string) (code int, body string) {
	answer, err := http.Get(url)
	testbed.Must(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	testbed.Must(t, err)
	return answer.StatusCode, string(text)
}

var sample = regexp.MustCompile(`(?m)^(flyball_\w+)\{?([^}\n]*)\}? (\S+)$`)

// firing checks which alerts would fire if the processes went on exporting what they do now.
func firing(t *testing.T, urls []string, alerts ...string) error {
	var series, want strings.Builder
	for _, url := range urls {
		_, page := fetch(t, url+"/metrics")
		for _, s := range sample.FindAllStringSubmatch(page, -1) {
			fmt.Fprintf(&series, "{series: '%s{instance=%q,%s}', values: %s+0x20},\n", s[1], url, s[2], s[3])
		}
	}
	for _, alert := range alerts {
		fmt.Fprintf(&want, "{labels: '{alertname=%q}', value: 1},", alert)
	}
	cases := fmt.Sprintf(`{rule_files: [%q], tests: [{interval: 1m, input_series: [%s], promql_expr_test: [
{expr: 'group by (alertname) (ALERTS)', eval_time: 20m, exp_samples: [%s]}]}]}`, alertsFile, &series, &want)
	if out, err := testbed.Command(os.Getenv("PROMTOOL"), "test", "rules", save(t, cases)).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func TestAlertsOnRealScrapes(t *testing.T) {
	bed := testbed.Private(t, "--nodes=0")
	config := save(t, strings.ReplaceAll(`
apiVersion: flyball.io/v1alpha1
kind: Config
leaseDuration: 30s
slices:
  - {name: core, controllers: [core, bootstrapsigner, tokencleaner]}
  - {name: other, controllers: [federation-cluster-controller]}
identity: {rootCAFile: PKI/ca.crt, serviceAccountKeyFile: PKI/sa.key, signingCA: {certFile: PKI/ca.crt, keyFile: PKI/ca.key}}
nodes: {allocateCIDRs: true, clusterCIDR: 10.244.0.0/16}
`, "PKI", filepath.Join(bed.Dir, "pki")))
	expect := func(state string, urls []string, alerts ...string) {
		t.Run(state, func(t *testing.T) {
			testbed.Within(t, 20*time.Second, func() error { return firing(t, urls, alerts...) })
		})
	}
	// The incumbent's Lease, which stays live for that long without a renewal.
	incumbent := func(seconds int) {
		bed.Kubectl(t, "-n", "kube-system", "patch", "lease", "kube-controller-manager", "--type=merge",
			"-p", fmt.Sprintf(`{"spec": {"holderIdentity": "incumbent", "leaseDurationSeconds": %d}}`, seconds))
	}
	awaitPage := func(url, text string) {
		testbed.Eventually(t, func() error {
			_, page := fetch(t, url)
			return testbed.Equal(url+" has "+text, strings.Contains(page, text), true)
		})
	}

	_, other := serve(t, bed, config, "other")
	process, core := serve(t, bed, config, "core")
	process.AwaitWork(t, bed)
	awaitPage(core+"/readyz?verbose", " dormant")
	// A counter that starts at 0 shows a panic as an increase, after a restart too.
	_, page := fetch(t, core+"/metrics")
	if !strings.Contains(page, `flyball_syncs_total{controller="job-controller",result="panic"} 0`) {
		t.Error("panics are not counted from 0")
	}
	expect("healthy, with dormant controllers", []string{core, other})

	process.Stop()
	expect("core is gone", []string{other}, "FlyballControllerNotRunning")
	incumbent(600)
	expect("the incumbent is back", []string{other})

	process, core = serve(t, bed, config, "core")
	awaitPage(core+"/readyz?verbose", "waiting for incumbent")
	// FlyballDegraded says that core waits.
	expect("core waits for the incumbent", []string{core, other}, "FlyballDegraded")

	process.Stop()
	incumbent(3)
	expect("the incumbent is gone too", []string{other}, "FlyballControllerNotRunning")
}
