package federation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

const (
	generation = "{.metadata.generation}"
	underP     = "flyball.io/placement-policy: p"
)

// setPolicy applies the PlacementPolicy "p".
func (f *federation) setPolicy(t *testing.T, ns, spec string) {
	t.Helper()
	f.hub.Apply(t, ns, "{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: p}, spec: {"+spec+"}}")
}

// untouched returns a check that nobody has written to the objects, or deleted them, at any time since.
func untouched(t *testing.T, objects ...object) func() error {
	t.Helper()
	const version = "{.metadata.resourceVersion}"
	var versions []string
	for _, o := range objects {
		o.awaitCopy(t)
		versions = append(versions, o.read(t, version))
	}
	return func() (err error) {
		for i, o := range objects {
			err = cmp.Or(err, o.is(t, version, versions[i]))
		}
		return err
	}
}

// makeAvailable reports that a member's workload has observed its spec, and has so many of its replicas available.
func (o object) makeAvailable(t *testing.T, n int) {
	t.Helper()
	o.setStatus(t, fmt.Sprintf(`{"observedGeneration":%s,"replicas":%s,"updatedReplicas":%[2]s,"readyReplicas":%d,"availableReplicas":%[3]d}`,
		o.read(t, generation), o.read(t, replicas), n))
}

func TestMoves(t *testing.T) {
	f := newFederation(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 2, FailoverAfter: seconds(1), AutoscalerWindow: seconds(3600)})
	var lagInA testbed.Lag
	f.a.traffic.Disturb(lagInA.On("deployments"))
	f.begin(t)
	t.Run("by policy", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *federation, string){
			"an application goes replica by replica, and what it needs last": testApplicationMoves,
			"a placement that selects nobody changes nothing":                testNobodySelected,
			"a claim stays unless the policy says deleteData":                testClaimStays,
			"a StatefulSet leaves its claims behind":                         testStatefulSetLeaves,
			"whole copies":                                                   testEach,
			"whole copies leave together":                                    testTiersLeaveTogether,
			"single pods land together":                                      testCommonTies,
			"adoption keeps what is running":                                 testAdoptionKeepsReplicas,
			"an autoscaled workload moves":                                   testAutoscaledMoves,
			"a detached namespace is detached for deletes":                   testDetached,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, f, f.namespace(t))
			})
		}
	})
	t.Run("a move that turns round counts no replica that a lagging watch still shows", func(t *testing.T) {
		testMoveTurnsRound(t, f, f.namespace(t), &lagInA)
	})
	t.Run("without its policy a workload still fails over, and an address stays with pods that cannot", func(t *testing.T) {
		testFailOverWithoutPolicy(t, f, f.namespace(t))
	})
}

// application is a Deployment of three, a Secret that its pods name, one that they do not, and its Service.
func application() string {
	meta := func(name string) string {
		return fmt.Sprintf("metadata: {name: %s, %s, annotations: {%s}}", name, optIn, underP)
	}
	return strings.Join([]string{
		strings.Replace(deployment("web", 3, underP), "spec: {containers", "spec: {imagePullSecrets: [{name: named}], containers", 1),
		"{apiVersion: v1, kind: Secret, " + meta("named") + "}",
		"{apiVersion: v1, kind: Secret, " + meta("unnamed") + "}",
		"{apiVersion: v1, kind: Service, " + meta("web") + ", spec: {selector: {app: web}, ports: [{port: 80}]}}",
	}, "\n---\n")
}

func (m *memberBed) surroundings(ns string) []object {
	return []object{at(m.Bed, kind.Secret, ns, "named"), at(m.Bed, kind.Secret, ns, "unnamed"), at(m.Bed, kind.Service, ns, "web")}
}

func testApplicationMoves(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.setPolicy(t, ns, "clusters: [{name: a}]")
	f.hub.Apply(t, ns, application())
	a.run(t, 3)
	f.a.Apply(t, ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-h-1, labels: {app: web, pod-template-hash: h},
ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-h, uid: u, controller: true}]}, spec: {containers: [{name: main, image: app}]}}`)
	hub.await(t, report, "a: 3 of 3 available")
	running, surrounded := untouched(t, a), untouched(t, f.a.surroundings(ns)...)

	f.setPolicy(t, ns, "clusters: [{name: b}]")
	hub.await(t, report, "a: 3 of 3 available, stays until its replacement is available; b: 0 of 3 available")
	at(f.hub, kind.Secret, ns, "unnamed").await(t, members, "a: in place, stays while pods may need it; b: in place")
	f.awaitQuiet(t, ns)
	testbed.Must(t, cmp.Or(running(), surrounded()))

	b.makeAvailable(t, 1)
	a.run(t, 2)
	testbed.Consistently(t, time.Second, untouched(t, a))

	// The last pod has yet to stop.
	b.run(t, 3)
	a.awaitGone(t)
	testbed.Consistently(t, 2*time.Second, surrounded)

	at(f.a.Bed, kind.Pod, ns, "web-h-1").delete(t)
	for _, o := range f.a.surroundings(ns) {
		o.awaitGone(t)
	}
	hub.await(t, report, "b: 3 of 3 available")
}

func testNobodySelected(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.setPolicy(t, ns, "clusters: [{name: a, weight: 2}, {name: b}]")
	f.hub.Apply(t, ns, application())
	a.run(t, 2)
	b.await(t, replicas, "1")
	hub.await(t, report, "a: 2 of 2 available; b: 0 of 1 available")
	unchanged := untouched(t, append(append(f.a.surroundings(ns), f.b.surroundings(ns)...), a, b)...)

	f.setPolicy(t, ns, "clusterSelector: {matchLabels: {site: typo}}")
	const stays = ", stays since it has nowhere to go"
	hub.await(t, report, "no ready member is selected and has room; a: 2 of 2 available"+stays+"; b: 0 of 1 available"+stays)
	f.hub.AwaitEvent(t, ns, "named", "Unplaced", "no ready member is selected")
	f.awaitQuiet(t, ns)
	testbed.Must(t, cmp.Or(unchanged(), hub.is(t, "{.status.availableReplicas}", "2")))

	f.setPolicy(t, ns, "replicas: Divide")
	hub.await(t, report, "a: 2 of 2 available; b: 0 of 1 available")
	testbed.Consistently(t, time.Second, unchanged)
}

const claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"

func testClaimStays(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.PersistentVolumeClaim, ns, "data")
	f.setPolicy(t, ns, "clusters: [{name: a}]")
	f.hub.Apply(t, ns, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, "+optIn+", annotations: {"+underP+"}}, "+claimSpec+"}")
	a.awaitCopy(t)
	a.patch(t, `{"metadata":{"finalizers":null}}`) // No controller would take the claim's protection off.
	kept := untouched(t, a)

	f.setPolicy(t, ns, "clusters: [{name: b}]")
	b.awaitCopy(t)
	testbed.Eventually(t, func() error {
		return testbed.Equal("says why it stays", strings.Contains(hub.read(t, members), "stays since it holds data"), true)
	})
	f.awaitQuiet(t, ns)
	testbed.Must(t, kept())

	f.setPolicy(t, ns, "clusters: [{name: b}], deleteData: true")
	a.awaitGone(t)
}

func testStatefulSetLeaves(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.StatefulSet, ns, "db")
	f.setPolicy(t, ns, "clusters: [{name: a}]")
	f.hub.Apply(t, ns, strings.Replace(deployment("db", 2, underP), "Deployment", "StatefulSet", 1)+
		"  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n  volumeClaimTemplates: [{metadata: {name: data}, "+claimSpec+"}]\n")
	a.run(t, 2)
	f.a.Apply(t, ns, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim,
metadata: {name: data-db-0, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: %q}]}, %s}`, a.read(t, "{.metadata.uid}"), claimSpec))
	hub.await(t, "{.status.availableReplicas}", "2")
	running := untouched(t, a)

	f.setPolicy(t, ns, "clusters: [{name: b}]")
	b.awaitCopy(t)
	b.makeAvailable(t, 1)
	f.awaitQuiet(t, ns)
	testbed.Must(t, running())

	b.run(t, 2)
	a.await(t, "{.spec.persistentVolumeClaimRetentionPolicy.whenDeleted}", "Retain")
	a.run(t, 2)
	a.awaitGone(t)
	testbed.Must(t, at(f.a.Bed, kind.PersistentVolumeClaim, ns, "data-db-0").is(t, "{.metadata.name}{.metadata.ownerReferences}", "data-db-0"))
}

func testEach(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.setPolicy(t, ns, "replicas: Each")
	// Another object shows when the policy has been seen.
	f.hub.Apply(t, ns, configMap("first", underP))
	at(f.hub, kind.ConfigMap, ns, "first").await(t, members, "a: in place; b: in place")
	f.hub.Apply(t, ns, deployment("web", 4, underP))
	hub.await(t, report, "a: 0 of 4 available; b: 0 of 4 available")
	f.awaitQuiet(t, ns)
	writes := slices.DeleteFunc(f.written(ns), func(r testbed.Request) bool { return r.Resource != "deployments" })
	testbed.Must(t, testbed.Equal("writes", len(writes), 2+2))
	a.run(t, 4)
	b.makeAvailable(t, 3)
	hub.await(t, report, "a: 4 of 4 available; b: 3 of 4 available")
	running := untouched(t, a)

	f.setPolicy(t, ns, "replicas: Each, clusters: [{name: b}]")
	hub.await(t, report, "a: 4 of 4 available, stays until its replacement is available; b: 3 of 4 available")
	testbed.Consistently(t, time.Second, running)
	b.run(t, 4)
	a.awaitGone(t)
	hub.await(t, report, "b: 4 of 4 available")

	// Dividing starts from what runs.
	running = untouched(t, b)
	f.setPolicy(t, ns, "replicas: Divide")
	hub.await(t, report, "a: 0 of 0 available; b: 4 of 4 available")
	testbed.Must(t, running())
}

func testTiersLeaveTogether(t *testing.T, f *federation, ns string) {
	_, frontInA, frontInB := f.everywhere(kind.Deployment, ns, "front")
	back, backInA, backInB := f.everywhere(kind.Deployment, ns, "back")
	f.setPolicy(t, ns, "replicas: Each, clusters: [{name: a}]")
	f.hub.Apply(t, ns, deployment("front", 1, underP)+"---"+deployment("back", 1, underP))
	frontInA.run(t, 1)
	backInA.run(t, 1)
	running := untouched(t, frontInA, backInA)

	f.setPolicy(t, ns, "replicas: Each, clusters: [{name: b}]")
	backInB.run(t, 1)
	back.await(t, report, "a: 1 of 1 available, stays while pods may need it; b: 1 of 1 available")
	f.awaitQuiet(t, ns)
	testbed.Must(t, running())

	frontInB.run(t, 1)
	frontInA.awaitGone(t)
	backInA.awaitGone(t)
}

func testCommonTies(t *testing.T, f *federation, ns string) {
	var inA string
	for _, name := range []string{"cart", "checkout", "front", "mail", "pay", "search"} {
		f.hub.Apply(t, ns, deployment(name, 1, ""))
		a := at(f.a.Bed, kind.Deployment, ns, name)
		a.awaitCopy(t)
		inA += a.read(t, replicas)
	}
	if inA != "111111" && inA != "000000" {
		t.Errorf("the replicas in a are %s", inA)
	}
}

func testAdoptionKeepsReplicas(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.a.Apply(t, ns, local(deployment("web", 4, "")))
	a.run(t, 4)
	changes, err := f.a.Client.AppsV1().Deployments(ns).Watch(t.Context(), metav1.ListOptions{ResourceVersion: a.read(t, "{.metadata.resourceVersion}")})
	testbed.Must(t, err)
	defer changes.Stop()

	f.consent(t, ns)
	f.setPolicy(t, ns, "rebalance: true")
	f.hub.Apply(t, ns, deployment("web", 4, underP+`, flyball.io/adopt: "true"`))
	hub.await(t, report, "a: 4 of 4 available; b: 0 of 2 available")
	f.awaitQuiet(t, ns)
	a.annotate(t, "seen", "all")
	for change := range changes.ResultChan() {
		d := change.Object.(*appsv1.Deployment)
		testbed.Must(t, testbed.Equal("replicas in a", *d.Spec.Replicas, 4))
		if d.Annotations["seen"] == "all" {
			break
		}
	}
	b.run(t, 2)
	a.await(t, replicas, "2")
}

func testAutoscaledMoves(t *testing.T, f *federation, ns string) {
	const limits = "{.spec.minReplicas}-{.spec.maxReplicas}"
	_, scalerA, scalerB := f.everywhere(kind.HorizontalPodAutoscaler, ns, "web")
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.setPolicy(t, ns, "")
	f.hub.Apply(t, ns, deployment("web", 2, underP)+`---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, `+optIn+`},
spec: {minReplicas: 2, maxReplicas: 8, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	scalerA.await(t, limits, "1-4")
	hub.await(t, `{.metadata.annotations.federation\.kubernetes\.io/hpa-target-cluster-list}`, `{"Names":["a","b"]}`)
	b.run(t, 1)
	a.awaitCopy(t)
	a.patch(t, `{"spec":{"replicas":4}}`)
	a.run(t, 4)
	hub.await(t, "{.spec.replicas} {.status.availableReplicas}", "5 5")
	running := untouched(t, a)

	// The minimum makes b's autoscaler start the replicas that are to come.
	f.setPolicy(t, ns, "clusters: [{name: b}]")
	scalerB.await(t, limits, "5-8")
	scalerA.awaitGone(t)
	f.awaitQuiet(t, ns)
	testbed.Must(t, running())
	b.patch(t, `{"spec":{"replicas":5}}`)
	b.run(t, 5)
	a.awaitGone(t)
	scalerB.await(t, limits, "2-8")
	testbed.Must(t, hub.is(t, replicas, "5"))
}

func testDetached(t *testing.T, f *federation, ns string) {
	namespace, namespaceInA, _ := f.everywhere(kind.Namespace, "", ns)
	f.setPolicy(t, ns, "")
	f.hub.Apply(t, ns, application())
	hub, a, _ := f.everywhere(kind.Deployment, ns, "web")
	unchanged := untouched(t, append(f.a.surroundings(ns), a, namespaceInA)...)

	// The deletion follows at once, so a cache may not show the detachment yet.
	const optOut = `{"metadata":{"labels":{"flyball.io/federate":null}}}`
	namespace.patch(t, optOut)
	hub.delete(t)
	hub.awaitGone(t)
	secret := at(f.hub, kind.Secret, ns, "unnamed")
	secret.patch(t, optOut)
	secret.await(t, "{.metadata.finalizers}", "")
	namespace.delete(t)
	for _, o := range []object{at(f.hub, kind.Secret, ns, "named"), at(f.hub, kind.Service, ns, "web")} {
		o.delete(t)
		o.awaitGone(t)
	}
	namespace.await(t, "{.metadata.finalizers}", "")
	testbed.Must(t, unchanged())
}

func testMoveTurnsRound(t *testing.T, f *federation, ns string, lagInA *testbed.Lag) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 3, onlyIn("a")))
	a.run(t, 3)
	hub.await(t, report, "a: 3 of 3 available")
	release := lagInA.Hold()
	defer release()

	hub.annotate(t, selectorKey, selecting("b"))
	b.await(t, replicas, "3")
	b.makeAvailable(t, 2)
	a.await(t, replicas, "1")
	hub.annotate(t, selectorKey, selecting("a"))
	b.run(t, 2)
	running := untouched(t, b)
	testbed.Consistently(t, time.Second, running)

	release()
	a.await(t, replicas, "3")
	a.makeAvailable(t, 1)
	testbed.Consistently(t, time.Second, running)
	a.run(t, 3)
	b.awaitGone(t)
}

func testFailOverWithoutPolicy(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Deployment, ns, "shop")
	f.setPolicy(t, ns, `overrides: [{clusters: [a], patch: [{op: replace, path: /spec/template/spec/containers/0/image, value: "mirror.example/app:1"}]}]`)
	f.hub.Apply(t, ns, deployment("shop", 4, underP)+"---"+deployment("web", 1, onlyIn("b"))+"---\n"+serviceOptedIn)
	a.run(t, 2)
	b.run(t, 2)
	at(f.b.Bed, kind.Deployment, ns, "web").run(t, 1)
	f.a.serve(t, ns, "192.0.2.1", true)
	f.b.serve(t, ns, "192.0.2.2", true)
	const both = `{"items":[{"cluster":"a","items":[{"ip":"192.0.2.1"}]},{"cluster":"b","items":[{"ip":"192.0.2.2"}]}]}`
	service := at(f.hub, kind.Service, ns, "web")
	service.await(t, addresses, both)
	at(f.hub, member.Policy, ns, "p").delete(t)
	f.hub.AwaitEvent(t, ns, "shop", "InvalidPlacement", `no PlacementPolicy "p"`)

	f.b.cut()
	a.await(t, "{.spec.replicas} {.spec.template.spec.containers[0].image}", "4 mirror.example/app:1")
	a.run(t, 4)
	hub.await(t, "{.status.availableReplicas}", "4")
	f.awaitQuiet(t, ns)
	testbed.Must(t, service.is(t, addresses, both))

	// Once the pods may move, and have, the address is withdrawn.
	at(f.hub, kind.Deployment, ns, "web").annotate(t, selectorKey, selecting("a"))
	at(f.a.Bed, kind.Deployment, ns, "web").run(t, 1)
	service.await(t, addresses, `{"items":[{"cluster":"a","items":[{"ip":"192.0.2.1"}]},{"cluster":"b"}]}`)

	f.b.mend()
	a.await(t, replicas, "2")
	at(f.b.Bed, kind.Deployment, ns, "web").awaitGone(t)
}
