package federation

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	roles        = kind.Define[rbacv1.Role]("roles", kind.Namespaced, kind.Protobuf)
	roleBindings = kind.Define[rbacv1.RoleBinding]("rolebindings", kind.Namespaced, kind.Protobuf)
)

func TestKinds(t *testing.T) {
	f := federate(t, config.FederationSettings{})
	f.hub.Run(t, f.controllers(t, "federation-cronjob-controller", "federation-opt-in-controller")...)
	f.hub.Run(t, f.controllers(t, "cronjob-controller", "persistentvolume-binder-controller")...)
	for name, test := range map[string]func(*testing.T, *federation, string){
		"a CronJob fires once":                          testCronJobFiresOnce,
		"a run waits for its CronJob to select someone": testStrandedRun,
		"with Each the members fire a CronJob":          testCronJobInEach,
		"the hub repeats no run of the members":         testCronJobHandOver,
		"a claim provisions nothing on the hub":         testClaimStaysUnprovisioned,
		"a StatefulSet rolls out with its last member":  testStatefulSetStatus,
		"a hook runs beside its release":                testHook,
		"a budget counts the pods of all members":       testSharedBudget,
		"a partly served Service is reported":           testPartlyServed,
		"what is not federated says why":                testSaysWhy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, f, f.namespace(t))
		})
	}
}

func testClaimStaysUnprovisioned(t *testing.T, f *federation, ns string) {
	const provisioner = `{.metadata.annotations.volume\.kubernetes\.io/storage-provisioner}`
	claim := func(name string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, %s},
spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, optIn, ns)
	}
	hub, a, b := f.everywhere(kind.PersistentVolumeClaim, ns, "data")
	f.hub.Apply(t, "", "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "+ns+"}, provisioner: example.com/disk}")
	f.hub.Apply(t, ns, claim("data")+"\n---\n"+local(claim("own")))
	own, ownInA, _ := f.everywhere(kind.PersistentVolumeClaim, ns, "own")
	own.await(t, provisioner, "example.com/disk")

	a.setStatus(t, `{"phase":"Bound","capacity":{"storage":"2Gi"}}`)
	hub.await(t, members+" {.status.phase}", "a: in place; b: not bound Pending")
	b.setStatus(t, `{"phase":"Bound","capacity":{"storage":"1Gi"}}`)
	hub.await(t, "{.status.phase} {.status.capacity.storage}", "Bound 1Gi")

	own.patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
	f.hub.AwaitEvent(t, ns, "own", "NotFederated", "it has a volume on the hub")
	testbed.Consistently(t, time.Second, func() error {
		return cmp.Or(hub.is(t, "{.status.phase}"+provisioner, "Bound"), a.is(t, "{.spec.storageClassName}", ns), ownInA.is(t, "{.metadata.name}", gone))
	})
}

func testStatefulSetStatus(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.StatefulSet, ns, "db")
	rollout := func() string {
		return f.hub.Kubectl(t, "rollout", "status", "-n", ns, "statefulset/db", "--watch=false")
	}
	f.hub.Apply(t, ns, strings.Replace(deployment("db", 2, ""), "Deployment", "StatefulSet", 1))
	a.run(t, 2)
	b.setStatus(t, `{"observedGeneration":1,"replicas":2,"updatedReplicas":2,"readyReplicas":1,"availableReplicas":1}`)
	hub.await(t, "{.status.observedGeneration} {.status.replicas} {.status.readyReplicas}", "1 2 1")
	if out := rollout(); !strings.Contains(out, "Waiting") {
		t.Errorf("with a pod unready in one member: %s", out)
	}
	b.run(t, 2)
	hub.await(t, "{.status.replicas} {.status.readyReplicas}", "2 2")
	if out := rollout(); !strings.Contains(out, "complete") {
		t.Errorf("with every pod ready: %s", out)
	}
}

// testHook has a release in each member, so that no way of breaking ties passes.
func testHook(t *testing.T, f *federation, ns string) {
	for _, site := range []string{"a", "b"} {
		f.hub.Apply(t, ns, deployment(site, 1, onlyIn(site)+", meta.helm.sh/release-name: "+site))
		at(f.hub, kind.Deployment, ns, site).await(t, report, site+": 0 of 1 available")
	}
	for _, site := range []string{"a", "b"} {
		f.hub.Apply(t, ns, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job,
metadata: {name: %s, labels: {flyball.io/federate: "true", app.kubernetes.io/instance: %[1]s}, annotations: {helm.sh/hook: pre-upgrade}},
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}`, site))
		at(f.hub, kind.Job, ns, site).await(t, report, site+": 0 active, 0 succeeded")
	}
}

func testSharedBudget(t *testing.T, f *federation, ns string) {
	const least, status = "{.spec.minAvailable}", `{"expectedPods":2,"currentHealthy":%d}`
	hub, a, b := f.everywhere(kind.PodDisruptionBudget, ns, "web")
	f.hub.Apply(t, ns, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, `+optIn+`}, spec: {minAvailable: 3, selector: {matchLabels: {app: web}}}}`)
	a.await(t, least, "3")
	f.hub.Apply(t, ns, deployment("web", 4, ""))
	at(f.a.Bed, kind.Deployment, ns, "web").awaitCopy(t)
	a.setStatus(t, fmt.Sprintf(status, 2))
	b.setStatus(t, fmt.Sprintf(status, 2))
	a.await(t, least, "1")
	hub.await(t, "{.status.currentHealthy} {.status.disruptionsAllowed}", "4 1")
	b.setStatus(t, fmt.Sprintf(status, 1))
	a.await(t, least, "2")
	hub.await(t, "{.status.currentHealthy} {.status.disruptionsAllowed}", "3 0")
}

func testPartlyServed(t *testing.T, f *federation, ns string) {
	hub := at(f.hub, kind.Service, ns, "web")
	f.hub.Apply(t, ns, service("web", optIn, "{port: 80}"))
	hub.await(t, report, "a: in place; b: in place")
	f.a.serve(t, ns, "192.0.2.1", true)
	testbed.Consistently(t, 2*time.Second, func() error { return hub.is(t, report, "a: in place; b: in place") })
	hub.await(t, report, "a: in place; b: no ready endpoint")
	f.hub.AwaitEvent(t, ns, "web", "PartlyServed", "b has no ready endpoint")
	f.b.serve(t, ns, "192.0.2.2", true)
	hub.await(t, report, "a: in place; b: in place")
}

func testSaysWhy(t *testing.T, f *federation, ns string) {
	f.hub.Apply(t, ns, `{apiVersion: v1, kind: LimitRange, metadata: {name: limits, `+optIn+`}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: typo, labels: {flyball.io/federate: "yes"}}}
---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: release, `+optIn+`}}`)
	f.hub.AwaitEvent(t, ns, "limits", "NotFederated", "--federate=limitranges")
	f.hub.AwaitEvent(t, ns, "typo", "NotFederated", `it is "yes"`)
	f.hub.AwaitEvent(t, ns, "release", "NotFederated", "Helm's record")
	testbed.Must(t, at(f.a.Bed, kind.Secret, ns, "release").is(t, "{.metadata.name}", gone))
}

func TestBindingsOnADedicatedHub(t *testing.T) {
	const subjects, account, user = "{.subjects[*].name}", "{kind: ServiceAccount, name: app}", "{kind: User, name: alice}"
	binding := func(name, subjects string) string {
		return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s}, roleRef: {kind: ClusterRole, name: view}, subjects: [%s]}", name, subjects)
	}
	f := newFederation(t, config.FederationSettings{Hub: config.DedicatedHub})
	ns := f.hub.Namespace(t)
	f.hub.Apply(t, ns, binding("app", account)+"\n---\n"+binding("people", user))
	f.hub.Apply(t, ns, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: shell}, rules: [{apiGroups: [""], resources: [pods/exec], verbs: [create]}]}`)
	f.begin(t)
	app, appInA, _ := f.everywhere(roleBindings, ns, "app")
	people, peopleInA, _ := f.everywhere(roleBindings, ns, "people")
	role, roleInA, _ := f.everywhere(roles, ns, "shell")

	// What was on the hub before flyball started grants nothing in a member.
	f.hub.AwaitEvent(t, ns, "app", "NotFederated", "on its Namespace")
	f.hub.AwaitEvent(t, ns, "people", "NotFederated", `the user "alice"`)
	at(f.a.Bed, kind.Namespace, "", ns).awaitCopy(t)
	testbed.Consistently(t, time.Second, func() error {
		return cmp.Or(appInA.is(t, subjects, gone), peopleInA.is(t, subjects, gone), roleInA.is(t, "{.metadata.name}", gone))
	})

	at(f.hub, kind.Namespace, "", ns).patch(t, `{"metadata":{"labels":{"flyball.io/federate":"all"}}}`)
	app.await(t, members, "a: in place; b: in place")
	role.await(t, members, "a: in place; b: in place")
	testbed.Must(t, cmp.Or(appInA.is(t, subjects, "app"), peopleInA.is(t, subjects, gone)))

	app.patch(t, `{"subjects":[{"kind":"ServiceAccount","name":"app"},{"kind":"User","name":"alice"}]}`)
	testbed.Eventually(t, func() error {
		if got := appInA.read(t, subjects); strings.Contains(got, "alice") {
			t.Fatalf("the member binds %s", got)
		}
		return appInA.is(t, subjects, gone)
	})

	people.patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
	peopleInA.await(t, subjects, "alice")
	people.patch(t, `{"metadata":{"labels":null}}`)
	peopleInA.awaitGone(t)
}
