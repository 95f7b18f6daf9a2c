package federation

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

var widgets = kind.Unstructured(kind.Resource{GroupVersionResource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}})

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestPropagation(t *testing.T) {
	hub := testbed.Shared(t)
	for _, bed := range []*testbed.Bed{hub, hub.Member(t, 1), hub.Member(t, 2)} {
		bed.Apply(t, "", widgetCRD)
		bed.Apply(t, "default", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: served}}")
	}
	f := federate(t, config.FederationSettings{Kinds: []string{"widgets.example.com"}, UnschedulableAfter: seconds(1), AutoscalerWindow: seconds(3600)})
	for name, test := range map[string]func(*testing.T, *federation, string){
		"a Deployment costs N+2 writes and rolls out":        testDeployment,
		"drift is repaired and a member's fields are kept":   testDrift,
		"a member's own object is left alone unless adopted": testConflict,
		"any kind is copied and its status merged":           testCustomKind,
		"orphaning leaves the copies":                        testOrphan,
		"a namespace goes after its contents":                testNamespaceDeletion,
		"a malformed placement keeps the last one":           testMalformed,
		"a policy divides, overrides and brings along":       testPolicy,
		"unschedulable replicas move":                        testUnschedulable,
		"replicas that a quota refuses move, once":           testRefusedByQuota,
		"a member's own autoscaler is not fought":            testOwnAutoscaler,
		"a Service keeps each member's allocations":          testService,
		"an Ingress merges addresses":                        testIngress,
		"a Job completes when every part has":                testJobCompletes,
		"a Job fails when one part does":                     testJobFails,
		"an autoscaler's budget is split and traded":         testAutoscaler,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, f, f.namespace(t))
		})
	}
}

func testDeployment(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 6, ""))
	hub.await(t, report, "a: 0 of 3 available; b: 0 of 3 available")
	f.awaitQuiet(t, ns)
	testbed.Must(t, testbed.Equal("writes", f.writes(ns), 2+2))
	testbed.Must(t, a.is(t, `{.metadata.labels.flyball\.io/federate}{.metadata.finalizers}`, ""))

	a.run(t, 3)
	hub.await(t, "{.status.availableReplicas} {.status.observedGeneration}", "3 ")
	b.run(t, 3)
	if out := f.hub.Kubectl(t, "rollout", "status", "-n", ns, "deployment/web", "--timeout=90s"); !strings.Contains(out, "successfully rolled out") {
		t.Errorf("rollout status: %s", out)
	}
	f.awaitQuiet(t, ns)
	testbed.Must(t, testbed.Equal("writes after two changes of status", f.writes(ns), 2+2+2))

	// A rollout's dip in ready replicas moves none.
	f.hub.Apply(t, ns, strings.Replace(deployment("web", 6, ""), "app:1", "app:2", 1))
	a.await(t, "{.spec.template.spec.containers[0].image}", "example.com/app:2")
	a.setStatus(t, `{"readyReplicas":0,"availableReplicas":0}`)
	hub.await(t, report, "a: 0 of 3 available; b: 3 of 3 available")
	if hub.read(t, "{.status.observedGeneration}") == hub.read(t, "{.metadata.generation}") {
		t.Error("the hub claims a generation that the members have not observed")
	}

	hub.delete(t)
	hub.awaitGone(t)
	testbed.Must(t, cmp.Or(a.is(t, replicas, gone), b.is(t, replicas, gone)))
}

func testDrift(t *testing.T, f *federation, ns string) {
	hub, a, _ := f.everywhere(kind.ConfigMap, ns, "c")
	f.hub.Apply(t, ns, configMap("c", "note: hub"))
	a.awaitCopy(t)
	a.patch(t, `{"metadata":{"annotations":{"note":"drift","own":"kept"}},"data":{"k":"drift"}}`)
	a.await(t, "{.data.k} {.metadata.annotations.note} {.metadata.annotations.own}", "hub hub kept")
	hub.patch(t, `{"data":{"k":null,"other":"new"}}`)
	a.await(t, "{.data}", `{"other":"new"}`)
	uid := a.read(t, "{.metadata.uid}")
	a.delete(t)
	testbed.Eventually(t, func() error {
		now := a.read(t, "{.metadata.uid}")
		return testbed.Equal("made again", now != gone && now != uid, true)
	})

	// A container that the member adds is its own, and costs no write after the one that shows it to be so.
	_, web, _ := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 2, ""))
	web.awaitCopy(t)
	f.a.Apply(t, ns, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: sidecar, image: side}]}}}}")
	web.patch(t, `{"spec":{"replicas":7}}`)
	web.await(t, replicas, "1")
	f.awaitQuiet(t, ns)
	testbed.Must(t, web.is(t, `{.spec.template.spec.containers[?(@.name=="sidecar")].image}`, "side"))
}

func testConflict(t *testing.T, f *federation, ns string) {
	for _, name := range []string{"kept", "adopted", "freed"} {
		f.a.Apply(t, ns, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {k: own}}", name))
		f.hub.Apply(t, ns, configMap(name, ""))
		at(f.hub, kind.ConfigMap, ns, name).await(t, members, "a: has an object of its own by this name; b: in place")
	}
	f.hub.AwaitEvent(t, ns, "kept", "Conflict", "flyball.io/adopt")

	hub, a, b := f.everywhere(kind.ConfigMap, ns, "kept")
	hub.delete(t)
	hub.awaitGone(t)
	testbed.Must(t, cmp.Or(a.is(t, "{.data.k}", "own"), b.is(t, "{.data.k}", gone)))

	hub, a, _ = f.everywhere(kind.ConfigMap, ns, "adopted")
	hub.annotate(t, "flyball.io/adopt", "true")
	f.hub.AwaitEvent(t, ns, "adopted", "Conflict", "once the Namespace has flyball.io/adopt=contents")
	testbed.Consistently(t, time.Second, func() error { return a.is(t, "{.data.k}", "own") })
	f.consent(t, ns)
	a.await(t, "{.data.k}", "hub")

	_, a, _ = f.everywhere(kind.ConfigMap, ns, "freed")
	a.delete(t)
	a.await(t, "{.data.k}", "hub")
}

func testCustomKind(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(widgets, ns, "w")
	f.hub.Apply(t, ns, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, "+optIn+"}, spec: {size: 3}}")
	a.await(t, "{.spec.size}", "3")
	a.setStatus(t, `{"readyReplicas":2,"port":80,"host":"a","conditions":[{"type":"Ready","status":"True"}]}`)
	b.setStatus(t, `{"readyReplicas":1,"port":80,"host":"b","conditions":[{"type":"Ready","status":"False"}]}`)
	hub.await(t, "{.status}", `{"conditions":[{"status":"False","type":"Ready"}],"port":80,"readyReplicas":3}`)
	hub.await(t, members, "a: in place; b: in place")
	f.awaitQuiet(t, ns)
}

func testOrphan(t *testing.T, f *federation, ns string) {
	hub, a, _ := f.everywhere(kind.ConfigMap, ns, "c")
	f.hub.Apply(t, ns, configMap("c", ""))
	hub.await(t, members, "a: in place; b: in place")
	hub.delete(t, metav1.DeletePropagationOrphan)
	hub.await(t, "{.metadata.finalizers[*]}", "orphan")
	hub.patch(t, `{"metadata":{"finalizers":null}}`)
	f.awaitQuiet(t, ns)
	testbed.Must(t, a.is(t, "{.data.k}", "hub"))
}

func testNamespaceDeletion(t *testing.T, f *federation, ns string) {
	namespace, inA, _ := f.everywhere(kind.Namespace, "", ns)
	hub, a, _ := f.everywhere(kind.ConfigMap, ns, "c")
	f.hub.Apply(t, ns, configMap("c", ""))
	a.awaitCopy(t)
	namespace.annotate(t, selectorKey, selecting("b"))
	namespace.delete(t)
	testbed.Consistently(t, time.Second, func() error { return inA.is(t, "{.status.phase}", "Active") })
	hub.delete(t)
	inA.await(t, "{.status.phase}", "Terminating")
}

func testMalformed(t *testing.T, f *federation, ns string) {
	const preferences = "federation.kubernetes.io/deployment-preferences"
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 4, preferences+`: '{"clusters":{"a":{"weight":3},"*":{"Weight":1}}}'`))
	a.run(t, 3)
	b.run(t, 1)
	f.hub.Apply(t, ns, `{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: bad}, spec: {overrides: [{patch: [{op: replace, path: /spec/none/x, value: 1}]}]}}`)
	for _, tt := range []struct{ key, value, want string }{
		{preferences, `{"clusters":{"a":{"weight":-1}}}`, "clusters[a].weight"},
		{selectorKey, `[{"key":"site","operator":"is"}]`, "[0].operator"},
		{"flyball.io/placement-policy", "absent", `no PlacementPolicy "absent"`},
		{"flyball.io/placement-policy", "bad", "spec.overrides[0].patch[0]"},
	} {
		hub.annotate(t, tt.key, tt.value)
		f.hub.AwaitEvent(t, ns, "web", "InvalidPlacement", tt.want)
		testbed.Must(t, cmp.Or(a.is(t, replicas, "3"), b.is(t, replicas, "1")))
		hub.patch(t, fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, tt.key))
	}

	// A member that is no longer selected keeps its replicas until the other has them available.
	hub.annotate(t, selectorKey, selecting("b"))
	hub.await(t, report, "a: 3 of 3 available, stays until its replacement is available; b: 1 of 4 available")
	b.run(t, 4)
	a.awaitGone(t)
	hub.await(t, report, "b: 4 of 4 available")
}

func testPolicy(t *testing.T, f *federation, ns string) {
	const policy = `
apiVersion: flyball.io/v1alpha1
kind: PlacementPolicy
metadata: {name: p}
spec:
  includeDependencies: true
  clusters: [{name: a, maxReplicas: 1}, {name: b, minReplicas: 2, maxReplicas: 3}]
  overrides:
    - clusters: [b]
      patch: [{op: replace, path: /spec/template/spec/containers/0/image, value: "mirror.example/app:1"}]
---
{apiVersion: v1, kind: Secret, metadata: {name: unrelated}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
---`
	needing := func(name, secret string) string {
		return strings.Replace(deployment(name, 5, "flyball.io/placement-policy: p"), "spec: {containers",
			"spec: {serviceAccountName: runner, imagePullSecrets: [{name: "+secret+"}], volumes: [{name: v, configMap: {name: settings}}], containers", 1)
	}
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, policy+needing("web", "old"))
	const shape = "{.spec.replicas} {.spec.template.spec.containers[0].image}"
	a.await(t, shape, "1 example.com/app:1")
	b.await(t, shape, "3 mirror.example/app:1")
	f.hub.AwaitEvent(t, ns, "web", "Unplaced", "room for 1 of the replicas")
	at(f.a.Bed, kind.ServiceAccount, ns, "runner").awaitCopy(t)

	oldOnHub, old, _ := f.everywhere(kind.Secret, ns, "old")
	f.hub.Apply(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: old}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: new}}")
	old.awaitCopy(t)
	f.hub.Apply(t, ns, needing("web", "new"))
	at(f.a.Bed, kind.Secret, ns, "new").awaitCopy(t)
	f.awaitQuiet(t, ns)
	testbed.Must(t, cmp.Or(old.is(t, "{.metadata.name}", "old"), at(f.a.Bed, kind.Secret, ns, "unrelated").is(t, "{.metadata.name}", gone)))
	a.run(t, 1)
	b.run(t, 3)
	old.awaitGone(t)
	oldOnHub.await(t, "{.metadata.finalizers}{.metadata.labels}{.metadata.annotations}", "")

	hub.delete(t, metav1.DeletePropagationOrphan)
	settings, inA, _ := f.everywhere(kind.ConfigMap, ns, "settings")
	settings.await(t, "{.metadata.finalizers}", "")
	testbed.Must(t, inA.is(t, "{.metadata.name}", "settings"))
}

func testUnschedulable(t *testing.T, f *federation, ns string) {
	_, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 4, ""))
	b.run(t, 2)
	a.await(t, replicas, "2")
	a.makeAvailable(t, 1)
	f.a.Apply(t, ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: Pod, metadata: {name: stuck, labels: {app: web}}, spec: {containers: [{name: main, image: app}]}}`)
	at(f.a.Bed, kind.Pod, ns, "stuck").setStatus(t, fmt.Sprintf(
		`{"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable","lastTransitionTime":%q}]}`, time.Now().UTC().Format(time.RFC3339)))
	b.await(t, replicas, "3")
	a.await(t, replicas, "1")
}
