package federation

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	clusterRoles = kind.Define[rbacv1.ClusterRole]("clusterroles", kind.ClusterScoped, kind.Protobuf)
	webhooks     = kind.Define[admissionregistrationv1.ValidatingWebhookConfiguration]("validatingwebhookconfigurations", kind.ClusterScoped, kind.Protobuf)
)

func TestNamespaces(t *testing.T) {
	f := federate(t, config.FederationSettings{Kinds: []string{"clusterroles", "validatingwebhookconfigurations"}, ProbePeriod: seconds(0.2), ProbeFailures: 2, FailoverAfter: seconds(1)})
	f.hub.Run(t, f.controllers(t, "deployment-controller", "replicaset-controller")...)
	t.Run("picks", func(t *testing.T) { testPicks(t, f, "picks") })
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *federation, string){
			"all-takes-an-application":   testAllTakesAnApplication,
			"all-waits-for-pods-on-hub":  testAllWaitsForHubPods,
			"a-webhook-follows-its-pods": testWebhookLeavesWithItsPods,
			"the-policy-is-a-bound":      testNamespaceBounds,
			"own-workloads-are-unscaled": testAutoscalerOfOwnWorkload,
			"a-misspelt-key-is-closed":   testMisplacedPolicy,
			"a-forged-record-is-bound":   testForgedRecord,
			"the-members-rbac-decides":   testImpersonation,
			"a-deleted-policy-is-closed": testNamespacePolicyDeleted,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, f, name)
			})
		}
	})
	t.Run("a cluster-scoped hook says why it stays", func(t *testing.T) {
		f.hub.Run(t, f.controllers(t, "federation-opt-in-controller")...)
		f.namespaceUnder(t, "with-hooks", "all", "")
		f.hub.Apply(t, "", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}}")
		f.hub.AwaitEvent(t, "default", "hook", "NotFederated", "does not name its release's namespace")
		testbed.Must(t, at(f.a.Bed, clusterRoles, "", "hook").is(t, ownName, gone))
	})
	t.Run("editors may write policies", func(t *testing.T) {
		at(f.hub, clusterRoles, "", "flyball:placement-policy-editor").await(t,
			`{.metadata.labels.rbac\.authorization\.k8s\.io/aggregate-to-edit} {.rules[*].resources}`, `true ["placementpolicies"]`)
	})
}

// namespaceUnder makes a Namespace with the label's value and, unless spec is empty, a policy of the same name.
func (f *federation) namespaceUnder(t *testing.T, ns, label, spec string) object {
	t.Helper()
	var annotations string
	if spec != "" {
		f.hub.Apply(t, "flyball-system", fmt.Sprintf("{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: %s}, spec: {%s}}", ns, spec))
		annotations = "flyball.io/placement-policy: " + ns
	}
	f.hub.Apply(t, "", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {flyball.io/federate: %q}, annotations: {%s}}}", ns, label, annotations))
	return at(f.hub, kind.Namespace, "", ns)
}

func (o object) label(t *testing.T, value string) {
	t.Helper()
	o.patch(t, `{"metadata":{"labels":{"flyball.io/federate":`+value+`}}}`)
}

const ownName = "{.metadata.name}"

func (f *federation) noHubPods(t *testing.T, ns string) func() error {
	return func() error {
		list, err := f.hub.Client.AppsV1().ReplicaSets(ns).List(t.Context(), metav1.ListOptions{})
		testbed.Must(t, err)
		return testbed.Equal("ReplicaSets on the hub", len(list.Items), 0)
	}
}

func testAllTakesAnApplication(t *testing.T, f *federation, ns string) {
	namespace := f.namespaceUnder(t, ns, "all", "")
	f.hub.Apply(t, ns, strings.Join([]string{
		local(deployment("web", 2, "")),
		local(configMap("settings", "")),
		strings.Replace(configMap("private", ""), `"true"`, `"false"`, 1),
		"{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: sh.helm.release.v1.app.v1}}",
	}, "\n---\n"))
	f.hub.Apply(t, "", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "+ns+", annotations: {meta.helm.sh/release-namespace: "+ns+"}}}")
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	settings, settingsInA, _ := f.everywhere(kind.ConfigMap, ns, "settings")
	role, roleInA, _ := f.everywhere(clusterRoles, "", ns)
	a.run(t, 2)
	b.run(t, 2)
	hub.await(t, report+" {.status.availableReplicas}", "a: 2 of 2 available; b: 2 of 2 available 2")
	settingsInA.awaitCopy(t)
	roleInA.awaitCopy(t)
	f.awaitQuiet(t, ns)
	testbed.Must(t, cmp.Or(f.noHubPods(t, ns)(), at(f.a.Bed, kind.ConfigMap, ns, "private").is(t, ownName, gone),
		at(f.a.Bed, kind.Secret, ns, "sh.helm.release.v1.app.v1").is(t, ownName, gone)))

	// Detached, it neither starts on the hub nor reaches the members.
	namespace.label(t, "null")
	f.hub.AwaitEvent(t, ns, "web", "NotFederated", "flyball.io/federate=all")
	settings.patch(t, `{"data":{"k":"later"}}`)
	role.delete(t)
	role.awaitGone(t)
	testbed.Consistently(t, time.Second, func() error {
		return cmp.Or(f.noHubPods(t, ns)(), a.is(t, replicas, "2"), settingsInA.is(t, "{.data.k}", "hub"), roleInA.is(t, ownName, ns))
	})
	namespace.label(t, `"all"`)
	settingsInA.await(t, "{.data.k}", "later")
	hub.delete(t)
	a.awaitGone(t)
	b.awaitGone(t)
}

func testAllWaitsForHubPods(t *testing.T, f *federation, ns string) {
	namespace := f.namespaceUnder(t, ns, "true", "")
	f.hub.Apply(t, ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n---\n"+local(deployment("old", 1, ""))+"---\n"+local(configMap("settings", "")))
	old, oldInA, _ := f.everywhere(kind.Deployment, ns, "old")
	_, settingsInA, _ := f.everywhere(kind.ConfigMap, ns, "settings")
	old.await(t, "{.status.replicas}", "1")
	namespace.label(t, `"all"`)
	f.hub.AwaitEvent(t, "default", ns, "NotFederated", "the Deployment old has pods on the hub")
	old.patch(t, `{"spec":{"replicas":2}}`)
	old.await(t, "{.status.replicas}", "2")
	testbed.Must(t, cmp.Or(oldInA.is(t, ownName, gone), settingsInA.is(t, ownName, gone)))

	old.label(t, `"false"`)
	settingsInA.awaitCopy(t)
	old.patch(t, `{"spec":{"replicas":3}}`)
	old.await(t, "{.status.replicas}", "3")
	testbed.Must(t, oldInA.is(t, ownName, gone))
}

func testWebhookLeavesWithItsPods(t *testing.T, f *federation, ns string) {
	bystander := f.namespace(t)
	f.hub.Apply(t, bystander, deployment("other", 2, ""))
	at(f.a.Bed, kind.Deployment, bystander, "other").run(t, 1)

	f.namespaceUnder(t, ns, "all", "clusters: [{name: a}]")
	f.hub.Apply(t, ns, local(deployment("operator", 1, "")))
	// It has no rules, so no API server calls it.
	f.hub.Apply(t, "", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
metadata: {name: %s, annotations: {meta.helm.sh/release-namespace: %[1]s}},
webhooks: [{name: check.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: %[1]s, name: operator}}}]}`, ns))
	_, operatorInA, operatorInB := f.everywhere(kind.Deployment, ns, "operator")
	hub, a, _ := f.everywhere(webhooks, "", ns)
	operatorInA.run(t, 1)
	hub.await(t, members, "a: in place")

	f.namespaceUnder(t, ns, "all", "clusters: [{name: b}]")
	hub.await(t, members, "a: in place, stays while pods may need it; b: in place")
	operatorInB.run(t, 1)
	operatorInA.awaitGone(t)
	a.awaitGone(t)
}

func testNamespaceBounds(t *testing.T, f *federation, ns string) {
	f.b.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+ns+"}}")
	f.namespaceUnder(t, ns, "true", "clusters: [{name: a}]")
	f.setPolicy(t, ns, "clusters: [{name: '*'}]")
	f.hub.Apply(t, ns, strings.Join([]string{configMap("plain", ""), configMap("wider", underP), configMap("elsewhere", onlyIn("b"))}, "---\n"))
	at(f.hub, kind.ConfigMap, ns, "plain").await(t, members, "a: in place")
	at(f.hub, kind.ConfigMap, ns, "wider").await(t, members, "a: in place")
	f.hub.AwaitEvent(t, ns, "elsewhere", "Unplaced", "no ready member is selected")
	testbed.Must(t, testbed.Equal("writes to b", f.b.traffic.Count("patch", "configmaps", ns), 0))

	f.namespaceUnder(t, ns, "true", "clusters: [{name: b}]")
	at(f.hub, kind.ConfigMap, ns, "plain").await(t, members, "b: in place")
	at(f.b.Bed, kind.ConfigMap, ns, "elsewhere").awaitCopy(t)
}

func testAutoscalerOfOwnWorkload(t *testing.T, f *federation, ns string) {
	f.a.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+ns+"}}")
	f.a.Apply(t, ns, local(deployment("own", 1, "")))
	f.namespaceUnder(t, ns, "all", "clusters: [{name: a}]")
	f.hub.Apply(t, ns, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: scaler},
spec: {minReplicas: 3, maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: own}}}`)
	scalerInA := at(f.a.Bed, kind.HorizontalPodAutoscaler, ns, "scaler")
	f.hub.AwaitEvent(t, ns, "scaler", "CopyFailed", "the Deployment own is the member's own")
	testbed.Must(t, scalerInA.is(t, ownName, gone))
	f.consent(t, ns)
	scalerInA.awaitCopy(t)
}

func testMisplacedPolicy(t *testing.T, f *federation, ns string) {
	namespace := f.namespaceUnder(t, ns, "all", "")
	namespace.await(t, members, "a: in place; b: in place")
	f.hub.Apply(t, ns, configMap("typo", "flyball.io/placement-polcy: p"))
	f.hub.AwaitEvent(t, ns, "typo", "InvalidPlacement", "annotation flyball.io/placement-polcy")
	testbed.Must(t, at(f.a.Bed, kind.ConfigMap, ns, "typo").is(t, ownName, gone))

	f.hub.Apply(t, ns, configMap("settings", ""))
	settings := at(f.hub, kind.ConfigMap, ns, "settings")
	settings.await(t, members, "a: in place; b: in place")
	namespace.patch(t, `{"metadata":{"labels":{"flyball.io/placement-policy":"p"}}}`)
	f.hub.AwaitEvent(t, ns, "settings", "InvalidPlacement", "label flyball.io/placement-policy")
	namespace.patch(t, `{"metadata":{"labels":{"flyball.io/placement-policy":null}}}`)
	settings.await(t, members, "a: in place; b: in place")
}

func testForgedRecord(t *testing.T, f *federation, ns string) {
	f.b.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+ns+"}}")
	f.namespaceUnder(t, ns, "true", "clusters: [{name: a}]")
	f.hub.Apply(t, ns, local(configMap("smuggled", ""))+fmt.Sprintf(`---
{apiVersion: batch/v1, kind: Job, metadata: {name: forged, %s, finalizers: [%s], annotations: {
  flyball.io/placement: '{"members":{"b":{"replicas":1}},"parallelism":1}'}},
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: frozen, %[1]s, finalizers: [%[2]s], annotations: {
  flyball.io/placement-policy: missing, flyball.io/placement: '{"members":{"b":{}},"needs":["configmaps/smuggled"]}'}},
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}`, optIn, v1alpha1.FederationFinalizer))
	f.hub.AwaitEvent(t, ns, "forged", "CopyFailed", "is not among the members of the object's Namespace")
	f.hub.AwaitEvent(t, ns, "smuggled", "Unplaced", "no ready member is selected")
	testbed.Must(t, cmp.Or(at(f.b.Bed, kind.Job, ns, "forged").is(t, ownName, gone), at(f.b.Bed, kind.ConfigMap, ns, "smuggled").is(t, ownName, gone)))
}

func testNamespacePolicyDeleted(t *testing.T, f *federation, ns string) {
	f.namespaceUnder(t, ns, "true", "clusters: [{name: a}]")
	f.hub.Apply(t, ns, deployment("web", 2, ""))
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	a.run(t, 2)
	f.hub.Kubectl(t, "-n", "flyball-system", "delete", "placementpolicy", ns)
	f.hub.AwaitEvent(t, ns, "web", "InvalidPlacement", "the Namespace "+ns)
	hub.patch(t, `{"spec":{"replicas":3}}`)
	a.await(t, replicas, "3")
	testbed.Must(t, b.is(t, ownName, gone))
}

func testImpersonation(t *testing.T, f *federation, ns string) {
	f.namespaceUnder(t, ns, "true", "serviceAccountName: tenant")
	at(f.a.Bed, kind.Namespace, "", ns).awaitCopy(t)
	f.a.Kubectl(t, "-n", ns, "create", "role", "settings", "--verb=create,patch,delete", "--resource=configmaps")
	f.a.Kubectl(t, "-n", ns, "create", "rolebinding", "settings", "--role=settings", "--serviceaccount="+ns+":tenant")
	f.hub.Apply(t, ns, configMap("settings", ""))
	hub, a, b := f.everywhere(kind.ConfigMap, ns, "settings")
	a.awaitCopy(t)
	f.hub.AwaitEvent(t, ns, "settings", "CopyFailed", `b: configmaps "settings" is forbidden: User "system:serviceaccount:`+ns+`:tenant"`)
	testbed.Must(t, b.is(t, ownName, gone))
	hub.delete(t)
	hub.awaitGone(t)
	testbed.Must(t, a.is(t, ownName, gone))
}

func testPicks(t *testing.T, f *federation, ns string) {
	node := func(m *memberBed, cpu int) {
		m.Apply(t, "", "{apiVersion: v1, kind: Node, metadata: {name: big}}")
		big := at(m.Bed, kind.Node, "", "big")
		big.patch(t, `{"spec":{"taints":null}}`)
		big.setStatus(t, fmt.Sprintf(`{"allocatable":{"cpu":"%d","memory":"8Gi"}}`, cpu))
	}
	// a has the larger Node, and b the more free.
	node(f.a, 8)
	node(f.b, 4)
	f.a.Apply(t, "default", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: Pod, metadata: {name: hog}, spec: {nodeName: big, containers: [{name: main, image: app, resources: {requests: {cpu: 7}}}]}}`)
	f.namespaceUnder(t, ns, "all", "pick: 1")
	f.hub.Apply(t, ns, local(deployment("web", 2, ""))+"---\n"+local(configMap("settings", "")))
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	settings := at(f.hub, kind.ConfigMap, ns, "settings")
	b.run(t, 2)
	settings.await(t, members, "b: in place")
	testbed.Must(t, at(f.a.Bed, kind.Namespace, "", ns).is(t, ownName, gone))

	node(f.a, 64)
	f.hub.Apply(t, ns, local(configMap("later", "")))
	at(f.hub, kind.ConfigMap, ns, "later").await(t, members, "b: in place")
	f.expect(t, 0, "drain b --dry-run", "the members that are picked")

	f.hub.Kubectl(t, "-n", "flyball-system", "delete", "placementpolicy", ns)
	f.hub.AwaitEvent(t, ns, "web", "InvalidPlacement", "holds as it last was")
	f.b.cut()
	a.await(t, replicas, "2")
	at(f.a.Bed, kind.ConfigMap, ns, "settings").awaitCopy(t)
	a.run(t, 2)
	hub.await(t, report, "a: 2 of 2 available; b: unreachable")
	f.b.mend()
	hub.await(t, report, "b: 2 of 2 available")
	settings.await(t, members, "b: in place")
}

func TestANewNamespaceIsAwaitedBeforeTheHubRunsAnything(t *testing.T) {
	f := &federation{hub: testbed.Shared(t), config: &config.Config{}}
	var lag testbed.Lag
	p := testbed.NewProcess(t)
	p.Disturb(lag.On("namespaces"))
	f.hub.Start(t, p, loop.Options{Slice: testbed.SliceOf(f.controllers(t, "deployment-controller")...)})
	p.Await(t, health.Active)
	release := lag.Hold()
	defer release()
	for ns, label := range map[string]string{"federated": "all", "ordinary": "false"} {
		f.namespaceUnder(t, ns, label, "")
		f.hub.Apply(t, ns, local(deployment("web", 1, "")))
	}
	testbed.Consistently(t, time.Second, f.noHubPods(t, "federated"))
	release()
	at(f.hub, kind.Deployment, "ordinary", "web").await(t, "{.status.observedGeneration}", "1")
	testbed.Consistently(t, time.Second, f.noHubPods(t, "federated"))
}
