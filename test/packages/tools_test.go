//go:build packages

package packages

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/internal/testbed"
	"github.com/flyball-io/flyball/test/program"
)

var flyball = testbed.Root("bin", "flyball")

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return string(out)
}

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	testbed.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAlertsFire(t *testing.T) {
	output(t, testbed.Command(os.Getenv("PROMTOOL"), "test", "rules", "alerts.yaml"))
	rules := "groups:\n- name: all\n  rules:\n"
	for query := range queries(t) {
		rules += fmt.Sprintf("  - {record: query, expr: %q}\n", query)
	}
	output(t, testbed.Command(os.Getenv("PROMTOOL"), "check", "rules", save(t, rules)))
}

// TestChart installs every slice, and runs each as its pods would: with its config, under its account.
func TestChart(t *testing.T) {
	bed := testbed.Private(t)
	helm := func(args ...string) *exec.Cmd {
		return testbed.Command(os.Getenv("HELM"), append(args, "--kubeconfig", bed.Kubeconfig, "--namespace=flyball-system")...)
	}
	values := save(t, `{slices: {gc: {enabled: true, exclude: [secrets]}, core: {enabled: true, shards: 3, mounts: [{secret: keys, path: /keys}]}}, settings: {leaseDuration: 60s}}`)
	output(t, helm("lint", "--strict", chart, "--values", values))
	output(t, helm("install", "flyball", chart, "--create-namespace", "--values", values))
	config := save(t, bed.Kubectl(t, "get", "-n", "flyball-system", "configmap/flyball-core", "-o", `jsonpath={.data.flyball\.yaml}`))
	names := []string{"roles", "gc", "core", "composition", "federation"}
	for _, name := range names {
		kubeconfig, err := clientcmd.LoadFromFile(bed.Kubeconfig)
		testbed.Must(t, err)
		kubeconfig.AuthInfos["hub"] = &clientcmdapi.AuthInfo{Token: strings.TrimSpace(bed.Kubectl(t, "create", "token", "-n", "flyball-system", "flyball-"+name))}
		path := save(t, "")
		testbed.Must(t, clientcmd.WriteToFile(*kubeconfig, path))
		program.Program{Name: name, Command: func(testing.TB, *testbed.Bed) []string {
			return []string{flyball, "run", "--serve=", "--config", config, "--slice", name, "--kubeconfig", path}
		}}.Start(t, bed)
	}
	audit := func(name string) error {
		if out, err := testbed.Command(flyball, "rbac", "--audit", "--config", config, "--slice", name, "--kubeconfig", bed.Kubeconfig).CombinedOutput(); err != nil {
			return fmt.Errorf("slice %s: %s", name, out)
		}
		return nil
	}
	for _, name := range names {
		bed.Kubectl(t, "rollout", "status", "--timeout=90s", "-n", "flyball-system", "deployment/flyball-"+name)
		testbed.Eventually(t, func() error { return audit(name) })
	}

	t.Run("an upgrade leaves the discovered kinds in the roles", func(t *testing.T) {
		rules := func() string {
			return bed.Kubectl(t, "get", "clusterrole/flyball:gc:discovered", "-o", "jsonpath={.metadata.resourceVersion} {.rules}")
		}
		before := rules()
		output(t, helm("upgrade", "flyball", chart, "--values", values))
		testbed.Must(t, testbed.Equal("the role", rules(), before))
	})

	t.Run("the Deployments are those of flyball manifests", func(t *testing.T) {
		spec := func() appsv1.DeploymentSpec {
			d, err := bed.Client.AppsV1().Deployments("flyball-system").Get(t.Context(), "flyball-core", metav1.GetOptions{})
			testbed.Must(t, err)
			d.Spec.Template.Annotations = nil
			return d.Spec
		}
		got := spec()
		bed.Kubectl(t, "delete", "-n", "flyball-system", "deployment/flyball-core")
		bed.Apply(t, "", output(t, testbed.Command(flyball, "manifests", "--config", config, "--slice=core", "--image=flyball:devel", "--kubeconfig", bed.Kubeconfig)))
		if diff := cmp.Diff(spec(), got); diff != "" {
			t.Errorf("(-manifests +chart):\n%s", diff)
		}
	})

	t.Run("a slice of one's own needs its roles", func(t *testing.T) {
		own := []string{"template", chart, "--set", "slices.jobs.enabled=true,slices.jobs.controllers={job}"}
		if out, err := helm(own...).CombinedOutput(); err == nil || !strings.Contains(string(out), "flyball rbac --slice=jobs") {
			t.Errorf("got %v: %s", err, out)
		}
		roles := output(t, testbed.Command(flyball, "rbac", "--slice=jobs", "--controllers=job"))
		for _, text := range []string{roles, "\ufeff" + strings.ReplaceAll(roles, "\n", "\r\n")} {
			if out := output(t, helm(append(own, "--set-file", "slices.jobs.roles="+save(t, text))...)); !strings.Contains(out, "jobs/status") || strings.Contains(out, "kind: Namespace") {
				t.Errorf("got:\n%s", out)
			}
		}
	})
}
