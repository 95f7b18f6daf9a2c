package federation

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestStages(t *testing.T) {
	f := federate(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 2, FailoverAfter: seconds(1)})
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *federation, string){
			"a bad image harms only the first, and undo mends it":   testBadImage,
			"a Secret moves with its workload, and before it":       testSecretMovesWithItsStage,
			"an edit that comes with the stages does not slip by":   testEditWithStages,
			"an object that no workload uses has stages of its own": testStagesOfItsOwn,
			"a ConfigMap outlasts its deletion where members wait":  testDeletionWaitsForStages,
			"and the undo of the rollout that deleted it":           testUndoKeepsDeleted,
			"kubectl replace loses no version":                      testReplaceKeepsStages,
			"an undo takes along those that share the settings":     testUndoOfSharedSettings,
			"a DaemonSet that loses its pods goes no further":       testDaemonSetWithoutPods,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, f, f.namespace(t))
			})
		}
	})
	t.Run("a member that waits keeps its version", func(t *testing.T) { testWaitingKeepsVersion(t, f, f.namespace(t)) })
}

const stagedImage = "{.spec.template.spec.containers[0].image}"

// aThenB returns a rollout. second is the inside of b's stage.
func aThenB(second string) string {
	return "rollout: {stages: [{clusterSelector: {matchLabels: {site: a}}}, {" + second + "}]}"
}

func (o object) editImage(t *testing.T, image string) {
	t.Helper()
	o.patch(t, fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":%q}]}}}}`, image))
}

// stagedWeb starts the Deployment "web", with two pods in each member.
func (f *federation) stagedWeb(t *testing.T, ns, policy, manifest string) (hub, a, b object) {
	t.Helper()
	f.setPolicy(t, ns, policy)
	f.hub.Apply(t, ns, manifest)
	hub, a, b = f.everywhere(kind.Deployment, ns, "web")
	a.run(t, 2)
	b.run(t, 2)
	f.expect(t, 0, "rollout status --timeout=60s deploy/web -n "+ns, "Complete")
	return hub, a, b
}

func testBadImage(t *testing.T, f *federation, ns string) {
	hub, a, b := f.stagedWeb(t, ns, "replicas: Each, "+aThenB(""), deployment("web", 2, underP))
	generation := b.read(t, "{.metadata.generation}")
	hub.editImage(t, "bad")
	a.await(t, stagedImage, "bad")
	a.setStatus(t, fmt.Sprintf(`{"observedGeneration":%s,"replicas":3,"updatedReplicas":1,"conditions":[
{"type":"Progressing","status":"False","reason":"ProgressDeadlineExceeded","lastUpdateTime":%q}]}`, a.read(t, "{.metadata.generation}"), time.Now().Add(time.Second).Format(time.RFC3339)))
	f.expect(t, 2, "rollout status --timeout=60s deploy/web -n "+ns, "Halted: a has passed the Deployment's progress deadline", "b 1 2 of 2 available, waits in stage 2")
	hub.await(t, `{.status.conditions[?(@.type=="Progressing")].reason}`, "ProgressDeadlineExceeded")
	f.expect(t, 2, "why deploy/web -n "+ns, "revision 2", "flyball rollout undo deployment/web")

	f.expect(t, 0, "rollout undo deploy/web -n "+ns, "back at revision 1")
	a.await(t, stagedImage, firstImage)
	a.run(t, 2)
	f.expect(t, 0, "rollout status --timeout=60s deploy/web -n "+ns, "revision 3: Complete")
	testbed.Must(t, cmp.Or(hub.is(t, stagedImage, firstImage), b.is(t, "{.metadata.generation}", generation)))
	f.awaitQuiet(t, ns)
	versions, err := f.hub.Client.AppsV1().ControllerRevisions(ns).List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, cmp.Or(err, testbed.Equal("versions kept", len(versions.Items), 1)))
}

func usingLogin(manifest string) string {
	return strings.Replace(manifest, "spec: {containers", "spec: {volumes: [{name: login, secret: {secretName: login}}], containers", 1)
}

func testSecretMovesWithItsStage(t *testing.T, f *federation, ns string) {
	const password, restart = "{.data.password}", `{.spec.template.metadata.annotations.flyball\.io/config-version}`
	const first, second = "Zmlyc3Q=", "c2Vjb25k"
	f.hub.Apply(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {password: "+first+"}}")
	hub, a, b := f.stagedWeb(t, ns, "includeDependencies: true, replicas: Each, "+aThenB("approval: true"), usingLogin(deployment("web", 2, underP)))
	secret, inA, inB := f.everywhere(kind.Secret, ns, "login")
	inB.awaitCopy(t)
	f.awaitQuiet(t, ns)
	rollsOut := func(web, login object) {
		testbed.Eventually(t, func() error { return testbed.Equal("the pods are replaced", web.read(t, restart) != "", true) })
		testbed.Must(t, login.is(t, password, second))
		web.run(t, 2)
	}

	secret.patch(t, `{"data":{"password":"`+second+`"}}`)
	rollsOut(a, inA)
	f.expect(t, 3, "rollout status --timeout=60s secret/login -n "+ns, "deployment/web, revision 2: WaitingForApproval")
	inB.patch(t, `{"data":{"password":"`+second+`"}}`)
	inB.await(t, password, first)
	testbed.Must(t, cmp.Or(b.is(t, restart, ""), hub.is(t, "{.status.updatedReplicas}", "")))
	if outside := f.hub.Kubectl(t, "-n", ns, "get", "deployments,controllerrevisions,events", "-o", "json"); strings.Contains(outside, first) || strings.Contains(outside, second) {
		t.Error("a password is stored outside a Secret")
	}

	f.expect(t, 0, "rollout approve namespace/"+ns, "stage 2 of deployment/web gets revision 2")
	rollsOut(b, inB)
	f.expect(t, 0, "rollout status --timeout=60s deploy/web -n "+ns, "revision 2: Complete")

	f.expect(t, 0, "rollout undo secret/login -n "+ns, "back at revision 1")
	b.await(t, restart, "")
	testbed.Must(t, cmp.Or(secret.is(t, password, first), inB.is(t, password, first)))
	hub.delete(t)
	testbed.Eventually(t, func() error {
		return testbed.Equal("Secrets on the hub", f.hub.Kubectl(t, "-n", ns, "get", "secrets,controllerrevisions", "-o", "name"), "secret/login\n")
	})
}

func testEditWithStages(t *testing.T, f *federation, ns string) {
	hub, a, b := f.stagedWeb(t, ns, "replicas: Each", deployment("web", 2, underP))
	f.expect(t, 1, "rollout pause deploy/web -n "+ns, "is not rolled out in stages")
	f.hub.Apply(t, ns, "{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: staged}, spec: {replicas: Each, "+aThenB("")+"}}")
	f.hub.Apply(t, ns, strings.Replace(deployment("web", 3, "flyball.io/placement-policy: staged"), firstImage, "new", 1))
	a.await(t, stagedImage, "new")
	b.await(t, replicas+" "+stagedImage, "3 "+firstImage)
	f.expect(t, 1, "rollout undo deploy/web -n "+ns, "is not kept")
	f.expect(t, 0, "rollout pause deploy/web -n "+ns, "is paused")
	a.run(t, 3)
	f.expect(t, 3, "rollout status --timeout=60s deploy/web -n "+ns, "Paused")
	testbed.Must(t, b.is(t, stagedImage, firstImage))
	f.expect(t, 0, "rollout resume deploy/web -n "+ns, "is resumed")
	b.await(t, stagedImage, "new")
	testbed.Must(t, hub.is(t, stagedImage, "new"))
}

func testStagesOfItsOwn(t *testing.T, f *federation, ns string) {
	f.setPolicy(t, ns, "rollout: {stages: [{clusterSelector: {matchLabels: {site: b}}, soak: 2s}]}")
	f.hub.Apply(t, ns, configMap("settings", underP))
	hub, a, b := f.everywhere(kind.ConfigMap, ns, "settings")
	hub.await(t, members, "a: in place; b: in place")
	edited := time.Now()
	hub.patch(t, `{"data":{"k":"new"}}`)
	b.await(t, "{.data.k}", "new")
	a.await(t, "{.data.k}", "new")
	if took := time.Since(edited); took < 2*time.Second {
		t.Errorf("the last member had the edit after %v, within the soak", took)
	}

	f.setPolicy(t, ns, "rollout: {stages: [{clusterSelector: {matchExpressions: [{key: site, operator: in, values: [b]}]}}]}")
	f.hub.AwaitEvent(t, ns, "settings", "InvalidPlacement", "clusterSelector")
	out := f.expect(t, 2, "rollout status --watch=false cm/settings -n "+ns, "Halted: PlacementPolicy")
	if strings.Contains(out, "resume") {
		t.Errorf("resume is advised for a malformed policy:\n%s", out)
	}
}

func webUsing(configMap string) string {
	return strings.Replace(deployment("web", 2, underP), "spec: {containers", "spec: {volumes: [{name: v, configMap: {name: "+configMap+"}}], containers", 1)
}

func testUndoKeepsDeleted(t *testing.T, f *federation, ns string) {
	hub, a, _ := f.stagedWeb(t, ns, "replicas: Each, "+aThenB(""), configMap("old", "")+"---\n"+webUsing("old"))
	old, _, oldInB := f.everywhere(kind.ConfigMap, ns, "old")
	oldInB.awaitCopy(t)
	uid := oldInB.read(t, "{.metadata.uid}")
	f.hub.Apply(t, ns, configMap("new", "")+"---\n"+webUsing("new"))
	a.await(t, "{..configMap.name}", "new")
	old.delete(t)
	f.hub.AwaitEvent(t, ns, "old", "WaitingForMembers", "the rollout of deployments.apps/web")
	f.expect(t, 0, "rollout undo deploy/web -n "+ns, "configmaps/old has been deleted")
	old.awaitGone(t)
	testbed.Must(t, oldInB.is(t, "{.metadata.uid}", uid))

	f.hub.Apply(t, ns, configMap("old", ""))
	f.awaitQuiet(t, ns)
	a.run(t, 2)
	oldInB.await(t, `{.metadata.annotations.flyball\.io/source}`, old.read(t, "{.metadata.uid}"))
	hub.delete(t)
	old.delete(t)
	oldInB.awaitGone(t)
}

func testReplaceKeepsStages(t *testing.T, f *federation, ns string) {
	replace := func(manifest string) {
		file := filepath.Join(t.TempDir(), "manifest.yaml")
		testbed.Must(t, os.WriteFile(file, []byte(manifest), 0o600))
		f.hub.Kubectl(t, "replace", "-n", ns, "-f", file)
	}
	hub, a, b := f.stagedWeb(t, ns, "replicas: Each, "+aThenB(""), configMap("c", "")+"---\n"+webUsing("c"))
	settings, inA, inB := f.everywhere(kind.ConfigMap, ns, "c")
	inB.awaitCopy(t)
	f.awaitQuiet(t, ns)
	replace(configMap("c", ""))
	settings.await(t, members, "a: in place; b: in place")
	f.expect(t, 0, "rollout status --watch=false deploy/web -n "+ns, "revision 1: Complete")

	unchanged, good := inB.read(t, "{.metadata.resourceVersion}"), inB.read(t, "{.data.k}")
	settings.patch(t, `{"data":{"k":"bad"}}`)
	inA.await(t, "{.data.k}", "bad")
	replace(strings.Replace(webUsing("c"), firstImage, "bad", 1))
	a.await(t, stagedImage, "bad")
	f.expect(t, 0, "rollout undo deploy/web -n "+ns, "back at revision 1")
	a.await(t, stagedImage, firstImage)
	inA.await(t, "{.data.k}", good)
	testbed.Must(t, cmp.Or(hub.is(t, stagedImage, firstImage), b.is(t, stagedImage, firstImage), inB.is(t, "{.metadata.resourceVersion}", unchanged)))
}

func testUndoOfSharedSettings(t *testing.T, f *federation, ns string) {
	idle := strings.NewReplacer("web", "api", "replicas: 2", "replicas: 0").Replace(webUsing("c"))
	_, a, b := f.stagedWeb(t, ns, "replicas: Each, "+aThenB("approval: true"), configMap("c", "")+"---\n"+webUsing("c")+"---\n"+idle)
	settings, _, inB := f.everywhere(kind.ConfigMap, ns, "c")
	_, apiInA, apiInB := f.everywhere(kind.Deployment, ns, "api")
	rollOut := func(web, api object) {
		web.await(t, "{.metadata.generation}", "2")
		api.await(t, "{.metadata.generation}", "2")
		web.run(t, 2)
		api.setStatus(t, `{"observedGeneration":2}`)
	}
	inB.awaitCopy(t)
	f.awaitQuiet(t, ns)
	settings.patch(t, `{"data":{"k":"bad"}}`)
	rollOut(a, apiInA)
	f.expect(t, 3, "rollout status --timeout=60s cm/c -n "+ns, "WaitingForApproval")
	f.expect(t, 0, "rollout approve cm/c -n "+ns)
	rollOut(b, apiInB)
	f.expect(t, 0, "rollout status --timeout=60s cm/c -n "+ns, "Complete")

	f.expect(t, 0, "rollout undo deploy/web -n "+ns, "deployment/api goes back to revision 1 too")
	b.await(t, "{.metadata.generation}", "3")
	testbed.Must(t, inB.is(t, "{.data.k}", "hub"))
}

func testDaemonSetWithoutPods(t *testing.T, f *federation, ns string) {
	f.setPolicy(t, ns, aThenB(""))
	f.hub.Apply(t, ns, strings.NewReplacer("kind: Deployment", "kind: DaemonSet", "replicas: 2", "").Replace(deployment("web", 2, underP)))
	hub, a, b := f.everywhere(kind.DaemonSet, ns, "web")
	a.awaitCopy(t)
	b.awaitCopy(t)
	a.setStatus(t, `{"observedGeneration":1,"desiredNumberScheduled":1,"updatedNumberScheduled":1,"numberAvailable":1}`)
	hub.await(t, "{.status.desiredNumberScheduled}", "1")
	hub.patch(t, `{"spec":{"template":{"spec":{"nodeSelector":{"misspelt":"true"}}}}}`)
	a.await(t, "{.metadata.generation}", "2")
	a.setStatus(t, `{"observedGeneration":2,"desiredNumberScheduled":0,"updatedNumberScheduled":0,"numberAvailable":0}`)
	f.awaitQuiet(t, ns)
	f.expect(t, 3, "rollout status --watch=false ds/web -n "+ns, "a had the revision and has no replicas left")
	testbed.Must(t, b.is(t, "{.metadata.generation}", "1"))
	f.expect(t, 0, "rollout resume ds/web -n "+ns, "is resumed")
	b.await(t, "{.metadata.generation}", "2")
}

func testDeletionWaitsForStages(t *testing.T, f *federation, ns string) {
	_, a, b := f.stagedWeb(t, ns, "replicas: Each, "+aThenB(""), configMap("old", "")+"---\n"+webUsing("old"))
	f.hub.Apply(t, ns, configMap("new", "")+"---\n"+webUsing("new"))
	a.await(t, "{..configMap.name}", "new")
	old, _, oldInB := f.everywhere(kind.ConfigMap, ns, "old")
	old.delete(t)
	f.hub.AwaitEvent(t, ns, "old", "WaitingForMembers", "the rollout of deployments.apps/web")
	a.run(t, 2)
	b.await(t, "{..configMap.name}", "new")
	testbed.Must(t, oldInB.is(t, ownName, "old"))
	b.run(t, 2)
	oldInB.awaitGone(t)
}

func testWaitingKeepsVersion(t *testing.T, f *federation, ns string) {
	const shape = replicas + " " + stagedImage
	hub, a, b := f.stagedWeb(t, ns, aThenB("approval: true"), deployment("web", 4, underP))
	hub.editImage(t, "new")
	a.await(t, stagedImage, "new")
	a.run(t, 2)
	f.expect(t, 3, "rollout status --timeout=60s deploy/web -n "+ns, "WaitingForApproval")

	f.flyball.Stop()
	b.delete(t)
	f.start(t)
	b.await(t, shape, "2 "+firstImage)
	b.editImage(t, "drift")
	b.await(t, shape, "2 "+firstImage)
	b.run(t, 2)
	hub.patch(t, `{"spec":{"replicas":6}}`)
	b.await(t, shape, "3 "+firstImage)
	f.a.cut()
	b.await(t, shape, "6 "+firstImage)
}
