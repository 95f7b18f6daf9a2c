package kinds

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

func parse(t *testing.T, text string) *Object {
	t.Helper()
	obj := &Object{}
	if err := yaml.Unmarshal([]byte(text), &obj.Object); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestCopyLeavesOut(t *testing.T) {
	const bare = "metadata: {labels: {}, annotations: {}}"
	for _, tt := range []struct{ resource, hub, want string }{
		{
			ConfigMaps,
			`{metadata: {uid: u, finalizers: [f], labels: {app: a, flyball.io/federate: "true", applyset.kubernetes.io/part-of: s}, annotations: {flyball.io/placement: "{}", note: kept}}, status: {}}`,
			`{metadata: {labels: {app: a}, annotations: {note: kept}}}`,
		},
		{Secrets, `{type: kubernetes.io/service-account-token, data: {token: dA==}}`, `{` + bare + `, type: kubernetes.io/service-account-token}`},
		{
			Services,
			`{spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4], healthCheckNodePort: 30003, ports: [{nodePort: 30001}, {nodePort: 30002}]}}`,
			`{` + bare + `, spec: {ports: [{nodePort: 30001}, {}]}}`,
		},
		{Services, `{spec: {clusterIP: None}}`, `{` + bare + `, spec: {clusterIP: None}}`},
		{
			"jobs.batch",
			`{spec: {managedBy: m, selector: {}, template: {metadata: {labels: {app: a, job-name: j, batch.kubernetes.io/controller-uid: u}}}}}`,
			`{` + bare + `, spec: {template: {metadata: {labels: {app: a}}}}}`,
		},
		{"jobs.batch", `{spec: {manualSelector: true, selector: {}}}`, `{` + bare + `, spec: {manualSelector: true, selector: {}}}`},
	} {
		got := For(tt.resource).Copy(parse(t, tt.hub), placement.Record{Given: map[string]bool{"nodePort=30001": true}})
		if diff := cmp.Diff(parse(t, tt.want).Object, got.Object); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.resource, diff)
		}
	}
}

func TestContains(t *testing.T) {
	for _, tt := range []struct {
		have, want string
		contains   bool
	}{
		{`{a: 1, b: 2}`, `{a: 1}`, true},
		{`{}`, `{a: {}, b: [], c: null, d: 0, e: ""}`, true},
		{`{a: [{b: 1, c: 2}]}`, `{a: [{b: 1}]}`, true},
		{`{a: [1, 2]}`, `{a: [1]}`, false},
		{`{a: 1}`, `{a: 0}`, false},
		{`{a: {b: 1}}`, `{a: x}`, false},
	} {
		if got := Contains(parse(t, tt.have).Object, parse(t, tt.want).Object); got != tt.contains {
			t.Errorf("%s contains %s: got %t", tt.have, tt.want, got)
		}
	}
}

func TestDependencies(t *testing.T) {
	got := For("cronjobs.batch").Dependencies(parse(t, `
spec: {jobTemplate: {spec: {template: {spec: {
  serviceAccountName: default,
  volumes: [{secret: {secretName: a}}, {projected: {sources: [{configMap: {name: b}}, {secret: {name: c}}]}}],
  initContainers: [{envFrom: [{configMapRef: {name: d}}, {secretRef: {name: a}}]}],
  containers: [{env: [{value: x}, {valueFrom: {secretKeyRef: {name: e}}}, {valueFrom: {configMapKeyRef: {name: f}}}]}]}}}}}`))
	if want := "configmaps/b configmaps/d configmaps/f secrets/a secrets/c secrets/e"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAStalledMemberStallsTheRollout(t *testing.T) {
	status, err := For("deployments.apps").Merge(Members{Hub: parse(t, `{metadata: {generation: 3}, spec: {replicas: 2}}`), Current: true, Copies: map[string]*Object{
		"a": parse(t, `{status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}}`),
		"b": parse(t, `{status: {replicas: 1, conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded, message: timed out}]}}`),
	}})
	if c := Condition(status, "Progressing"); err != nil || c["reason"] != deadlineExceeded || c["message"] != "b: timed out" || status["observedGeneration"] != int64(3) {
		t.Errorf("got %v and %v", status, err)
	}
}

func TestChooseRefuses(t *testing.T) {
	for _, term := range []string{"", "StatefulSet", "*", "events", "clusters.flyball.io", "-widgets.example.com"} {
		if chosen, err := Choose([]string{term}); err == nil {
			t.Errorf("%q gives %v", term, chosen)
		}
	}
}
