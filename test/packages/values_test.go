//go:build extended

package packages

import (
	"bytes"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/cli/manifests/manifest"
	"github.com/flyball-io/flyball/internal/engine/document"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

const podValues = "testdata/pod-values.yaml"

func template(args ...string) *exec.Cmd {
	return testbed.Command(os.Getenv("HELM"), append([]string{"template", "flyball", chart, "--namespace=flyball-system"}, args...)...)
}

// objectsIn returns the objects by KIND/NAME.
func objectsIn(t *testing.T, text string) map[string]*unstructured.Unstructured {
	documents, err := document.Read(strings.NewReader(text))
	testbed.Must(t, err)
	objects := map[string]*unstructured.Unstructured{}
	for _, content := range documents {
		object := &unstructured.Unstructured{}
		testbed.Must(t, object.UnmarshalJSON(content))
		objects[object.GetKind()+"/"+object.GetName()] = object
	}
	return objects
}

var configField = []string{"spec", "template", "metadata", "annotations", "flyball.io/config"}

// configIn returns the config file that the objects give the slice.
func configIn(t *testing.T, objects map[string]*unstructured.Unstructured, slice string) string {
	text, _, err := unstructured.NestedString(objects["Deployment/flyball-"+slice].Object, configField...)
	testbed.Must(t, err)
	return save(t, text)
}

// TestChartMatchesManifests lets the tests of `flyball manifests` as pods stand for the chart too.
func TestChartMatchesManifests(t *testing.T) {
	var every manifest.ValuesFile
	testbed.Must(t, document.Load(podValues, &every))
	for field, value := range reflect.ValueOf(every.Values).Fields() {
		if value.IsZero() {
			t.Errorf("%s lacks %s", podValues, field.Name)
		}
	}
	sliceKeys := save(t, "slices: {federation: {shards: 3, mounts: [{secret: dns, path: /dns}]}, roles: {replicas: 1}}")
	bed := testbed.Private(t, "--nodes=0")
	for name, values := range map[string]string{"defaults": save(t, "{}"), "every key": podValues} {
		t.Run(name, func(t *testing.T) {
			got := objectsIn(t, output(t, template("--values", values, "--values", sliceKeys)))
			want := objectsIn(t, output(t, testbed.Command(flyball, "manifests", "--config", configIn(t, got, "roles"),
				"--values", values, "--image=flyball:devel", "--kubeconfig", bed.Kubeconfig)))
			if diff := cmp.Diff(forPods(t, want), forPods(t, got)); diff != "" {
				t.Errorf("(-manifests +chart):\n%s", diff)
			}
		})
	}
}

// forPods leaves out the roles, and what differs by design: the config's spelling, and the FlowSchema's namespaces.
func forPods(t *testing.T, objects map[string]*unstructured.Unstructured) map[string]*unstructured.Unstructured {
	others := []string{"Namespace", "FlowSchema", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}
	kept := map[string]*unstructured.Unstructured{}
	for id, object := range objects {
		if !slices.Contains(others, object.GetKind()) {
			unstructured.RemoveNestedField(object.Object, configField...)
			kept[id] = object
		}
	}
	if kept["Deployment/flyball-federation"] == nil {
		t.Fatal("there is no Deployment")
	}
	return kept
}

func TestChartRefusesMisspeltValues(t *testing.T) {
	for values, named := range map[string]string{
		"priorityClass: high":                                       "priorityClass",
		"tolerations: [{kye: a}]":                                   "kye",
		"serviceMonitor: {enable: true}":                            "enable",
		"podLabels: {flyball.io/slice: a}":                          "flyball.io/slice",
		"settings: {identity: {signingCa: {}}}":                     "signingCa",
		"settings: {leaseDuration: 5 seconds}":                      "leaseDuration",
		"settings: {unwanted: [nodeipan]}":                          "nodeipan",
		"slices: {cor: {enabled: true}}":                            "cor",
		"slices: {roles: {resources: {limit: {}}}}":                 "limit",
		"slices: {roles: {controllers: [role-folower]}}":            "role-folower",
		"slices: {roles: {mounts: [{secretName: a, path: /keys}]}}": "secretName",
	} {
		out, err := template("--values", save(t, values)).CombinedOutput()
		if err == nil || !bytes.Contains(out, []byte("schema")) || !bytes.Contains(out, []byte(named)) {
			t.Errorf("%s: got %v: %.300s", values, err, out)
		}
	}
}

func TestKeysForPodsStayOutOfTheConfig(t *testing.T) {
	text, err := os.ReadFile(podValues)
	testbed.Must(t, err)
	common, _, _ := strings.Cut(string(text), "\nslices:")
	values := "slices:\n  roles:\n    " + strings.ReplaceAll(common, "\n", "\n    ")
	_, err = manager.Load(configIn(t, objectsIn(t, output(t, template("--values", save(t, values)))), "roles"))
	testbed.Must(t, err)
}

func TestASliceOfOnesOwnNeedsItsRoles(t *testing.T) {
	const own = "--set=slices.jobs.enabled=true,slices.jobs.controllers={job}"
	if out, err := template(own).CombinedOutput(); err == nil || !strings.Contains(string(out), "flyball rbac --slice=jobs") {
		t.Errorf("got %v: %s", err, out)
	}
	roles := output(t, testbed.Command(flyball, "rbac", "--slice=jobs", "--controllers=job"))
	for _, text := range []string{roles, "\ufeff" + strings.ReplaceAll(roles, "\n", "\r\n")} {
		out := output(t, template(own, "--set-file", "slices.jobs.roles="+save(t, text)))
		if !strings.Contains(out, "jobs/status") || strings.Contains(out, "kind: Namespace") {
			t.Errorf("got:\n%s", out)
		}
	}
}

func TestAConfigTooLargeForAPodIsRefused(t *testing.T) {
	settings := "identity: {rootCAFile: /" + strings.Repeat("a", 128<<10) + "}"
	config := save(t, "{apiVersion: flyball.io/v1alpha1, kind: Config, slices: [{name: jobs, controllers: [job]}], "+settings+"}")
	for _, cmd := range []*exec.Cmd{
		template("--values", save(t, "settings: {"+settings+"}")),
		testbed.Command(flyball, "manifests", "--config", config),
	} {
		if out, err := cmd.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("at most 128 KiB")) {
			t.Errorf("%s: got %v: %.300s", cmd.Path, err, out)
		}
	}
}
