package federation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli"
	"github.com/flyball-io/flyball/internal/cli/prune"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

// expect runs flyball against the hub, and checks its exit status and that it prints each text.
func (f *federation) expect(t *testing.T, status int, commandLine string, texts ...string) string {
	t.Helper()
	var out bytes.Buffer
	args := append(strings.Fields("flyball "+commandLine), "--kubeconfig", f.hub.Kubeconfig)
	if got := cli.Execute(t.Context(), args, nil, &out, &out); got != status {
		t.Fatalf("flyball %s exited with %d, want %d:\n%s", commandLine, got, status, &out)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), text) {
			t.Fatalf("flyball %s does not say %q:\n%s", commandLine, text, &out)
		}
	}
	return out.String()
}

// strays returns what `flyball prune` lists for the namespace.
func (f *federation) strays(t *testing.T, ns string) string {
	t.Helper()
	var report prune.Report
	testbed.Must(t, json.Unmarshal([]byte(f.expect(t, 0, "prune -o json -n "+ns)), &report))
	var lines []string
	for _, s := range report.Strays {
		lines = append(lines, fmt.Sprint(s.Member, " ", s.Name, " ", s.Reason))
	}
	return strings.Join(lines, ", ")
}

// backUp returns a function that puts the object back as it is now, with its UID. Its versions go on growing, as they
// do after a restore with etcd's --bump-revision.
func (o object) backUp(t *testing.T) (restore func()) {
	t.Helper()
	api := o.bed.Dynamic.Resource(o.resource).Namespace(o.namespace)
	saved, err := api.Get(t.Context(), o.name, metav1.GetOptions{})
	testbed.Must(t, err)
	return func() {
		t.Helper()
		saved.SetResourceVersion("")
		_, err := api.Update(t.Context(), saved, metav1.UpdateOptions{})
		testbed.Must(t, err)
	}
}

// forget removes the object from the hub while flyball is stopped, as a restore does.
func (o object) forget(t *testing.T) {
	t.Helper()
	o.patch(t, `{"metadata":{"finalizers":null}}`)
	o.delete(t)
}

func (f *federation) memberWrites(ns string) (n int) {
	for _, m := range []*memberBed{f.a, f.b} {
		n += len(m.traffic.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Namespace == ns }))
	}
	return n
}

func TestRestoredHub(t *testing.T) {
	const (
		value     = "{.data.k}"
		image     = "{.spec.template.spec.containers[0].image}"
		federated = `{.status.conditions[?(@.type=="Federated")].reason}`
	)
	f := newFederation(t, config.FederationSettings{})
	var slow atomic.Bool
	f.b.traffic.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if slow.Load() && r.Resource == "configmaps" {
			time.Sleep(time.Second)
		}
		return send()
	})
	f.begin(t)
	ns := f.namespace(t)
	config := func(bed *testbed.Bed, name string) object { return at(bed, kind.ConfigMap, ns, name) }
	web, webA, webB := f.everywhere(kind.Deployment, ns, "web")
	scaled, scaledA, _ := f.everywhere(kind.Deployment, ns, "scaled")
	f.hub.Apply(t, ns, deployment("web", 2, "")+"---"+deployment("scaled", 2, ""))
	for _, name := range []string{"edited", "redone", "same", "back"} {
		f.hub.Apply(t, ns, configMap(name, ""))
		config(f.hub, name).await(t, members, "a: in place; b: in place")
	}
	f.hub.Apply(t, ns, configMap("moved", onlyIn("a")))
	config(f.hub, "moved").await(t, members, "a: in place")
	f.awaitQuiet(t, ns)
	restores := []func(){web.backUp(t), scaled.backUp(t)}
	for _, name := range []string{"edited", "redone", "same", "back", "moved"} {
		restores = append(restores, config(f.hub, name).backUp(t))
	}

	f.hub.Apply(t, ns, strings.Replace(deployment("web", 2, ""), "app:1", "app:2", 1)+"---"+deployment("scaled", 6, "")+"---\n"+configMap("later", ""))
	f.hub.Apply(t, ns, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, "+optIn+"}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	for _, name := range []string{"edited", "redone", "back"} {
		config(f.hub, name).patch(t, `{"data":{"k":"new"}}`)
		config(f.a.Bed, name).await(t, value, "new")
	}
	config(f.hub, "back").patch(t, `{"data":{"k":"hub"}}`)
	config(f.hub, "moved").annotate(t, selectorKey, selecting("b"))
	config(f.hub, "moved").await(t, members, "b: in place")
	at(f.a.Bed, kind.PersistentVolumeClaim, ns, "data").awaitCopy(t)
	f.awaitQuiet(t, ns)
	testbed.Must(t, testbed.Equal("strays before the restore", f.strays(t, ns), ""))

	f.flyball.Stop()
	for _, restore := range restores {
		restore()
	}
	config(f.hub, "later").forget(t)
	at(f.hub, kind.PersistentVolumeClaim, ns, "data").forget(t)
	f.expect(t, 0, "status -n "+ns, "configmaps/later has no original", "deployments.apps/web is newer than its original")
	// The hub sees that "moved" has left "a" well before it sees where it went.
	slow.Store(true)
	f.start(t)
	web.await(t, federated, "CopyIsNewer")
	scaled.await(t, federated, "CopyIsNewer")
	f.hub.AwaitEvent(t, ns, "moved", "CopyIsNewer", "the copy in b is newer")
	slow.Store(false)
	f.awaitQuiet(t, ns)
	held := func() error {
		return cmp.Or(webA.is(t, image, "example.com/app:2"), webB.is(t, image, "example.com/app:2"), scaledA.is(t, replicas, "3"),
			config(f.a.Bed, "edited").is(t, value, "new"), config(f.b.Bed, "moved").is(t, value, "hub"), config(f.a.Bed, "moved").is(t, value, gone))
	}
	testbed.Must(t, cmp.Or(held(), config(f.a.Bed, "later").is(t, value, "hub")))
	testbed.Must(t, testbed.Equal("strays", f.strays(t, ns),
		"a edited Newer, a later NoOriginal, a redone Newer, a scaled Newer, a web Newer, a data NoOriginal, "+
			"b edited Newer, b later NoOriginal, b moved Newer, b redone Newer, b scaled Newer, b web Newer, b data NoOriginal"))

	// The hold outlasts a restart and a change of metadata.
	writes := f.memberWrites(ns)
	web.annotate(t, "note", "x")
	f.flyball.Stop()
	f.start(t)
	f.flyball.Await(t, health.Active)
	testbed.Consistently(t, time.Second, held)
	testbed.Must(t, testbed.Equal("writes to the members", f.memberWrites(ns), writes))

	t.Run("an original that is brought up to date is followed again", func(t *testing.T) {
		scaled.patch(t, `{"spec":{"replicas":6}}`)
		scaled.await(t, federated, "Placed")
		scaled.patch(t, `{"spec":{"replicas":2}}`)
		scaledA.await(t, replicas, "1")
		config(f.hub, "redone").patch(t, `{"data":{"k":"newest"}}`)
		config(f.b.Bed, "redone").await(t, value, "newest")
	})
	t.Run("prune deletes what has no original, and data only if told", func(t *testing.T) {
		f.expect(t, 1, "prune --delete -n "+ns+" configmaps/same", "is not among the strays")
		f.expect(t, 0, "prune --delete --member a -n "+ns, "configmaps/later has no original deleted", "takes --delete-data", "--revert overwrites")
		claim := at(f.a.Bed, kind.PersistentVolumeClaim, ns, "data")
		testbed.Must(t, cmp.Or(config(f.a.Bed, "later").is(t, value, gone), config(f.b.Bed, "later").is(t, value, "hub"),
			config(f.a.Bed, "edited").is(t, value, "new"), claim.is(t, "{.metadata.deletionTimestamp}", "")))
		f.expect(t, 0, "prune --delete --delete-data -n "+ns, "persistentvolumeclaims/data has no original deleted")
	})
	t.Run("prune reverts what is named, and then the rest", func(t *testing.T) {
		uid := webA.read(t, "{.metadata.uid}")
		f.expect(t, 0, "prune --revert -n "+ns+" deployments.apps/web", "reverted")
		webA.await(t, image+" {.metadata.uid}", "example.com/app:1 "+uid)
		testbed.Must(t, config(f.a.Bed, "edited").is(t, value, "new"))
		f.expect(t, 0, "prune --revert -n "+ns)
		config(f.a.Bed, "edited").await(t, value, "hub")
		config(f.b.Bed, "moved").awaitGone(t)
		f.expect(t, 0, "prune -n "+ns, "No member has a stray copy.")
	})
	t.Run("deleting an original leaves the copy of a later object", func(t *testing.T) {
		config(f.a.Bed, "same").patch(t, fmt.Sprintf(`{"metadata":{"annotations":{"flyball.io/source":"later","flyball.io/digest":"later","flyball.io/copy-revision":"%d"}}}`, time.Now().UnixMilli()))
		f.hub.AwaitEvent(t, ns, "same", "CopyIsNewer", "the copy in a is newer")
		config(f.hub, "same").delete(t)
		config(f.hub, "same").awaitGone(t)
		testbed.Must(t, testbed.Equal("strays", f.strays(t, ns), "a same NoOriginal"))
	})
	t.Run("replacing an object drops its revisions and holds nothing", func(t *testing.T) {
		f.hub.Kubectl(t, "-n", ns, "replace", "-f", writeManifest(t, strings.Replace(configMap("back", ""), "k: hub", "k: replaced", 1)))
		config(f.a.Bed, "back").await(t, value, "replaced")
	})
	t.Run("a member that cannot be searched is named", func(t *testing.T) {
		f.b.cut()
		defer f.b.mend()
		f.expect(t, 1, "prune --timeout 1s -n "+ns, "NOT SEARCHED FOR STRAYS WHY b ")
	})
}

// The hub has gone on to change the object in "a" by the time that "b" is seen again.
func TestANewerCopyInAMemberThatWasAway(t *testing.T) {
	f := federate(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 1})
	ns := f.namespace(t)
	hub, a, b := f.everywhere(kind.ConfigMap, ns, "c")
	f.hub.Apply(t, ns, configMap("c", onlyIn("a")))
	hub.await(t, members, "a: in place")
	restore := hub.backUp(t)
	hub.annotate(t, selectorKey, selecting("b"))
	hub.await(t, members, "b: in place")
	f.b.cut()
	f.awaitCluster(t, "b", "ClusterNotReachable")
	f.flyball.Stop()
	restore()
	f.start(t)
	hub.annotate(t, "note", "x")
	a.await(t, "{.metadata.annotations.note}", "x")
	f.b.mend()
	f.hub.AwaitEvent(t, ns, "c", "CopyIsNewer", "the copy in b is newer")
	f.awaitQuiet(t, ns)
	testbed.Must(t, b.is(t, "{.data.k}", "hub"))
}

// An empty hub has a new ID, so to it the copies are another hub's.
func TestEmptyHub(t *testing.T) {
	f := federate(t, config.FederationSettings{})
	ns := f.namespace(t)
	for _, name := range []string{"kept", "dropped"} {
		f.a.Kubectl(t, "-n", ns, "apply", "--server-side", "--field-manager=flyball-federation", "-f", writeManifest(t, fmt.Sprintf(
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {flyball.io/hub: lost}, annotations: {flyball.io/copy-revision: "5"}}, data: {k: old, extra: old}}`, name)))
	}
	f.a.Apply(t, ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: derived, labels: {flyball.io/hub: lost}}}")
	hub, kept, _ := f.everywhere(kind.ConfigMap, ns, "kept")
	dropped := at(f.a.Bed, kind.ConfigMap, ns, "dropped")
	f.hub.Apply(t, ns, configMap("kept", ""))
	hub.await(t, members, "a: has an object of its own by this name; b: in place")
	testbed.Must(t, testbed.Equal("strays", f.strays(t, ns), "a dropped NoOriginal, a kept OtherHub"))
	f.expect(t, 0, "prune --delete -n "+ns, "from the hub lost", "--from-hub")
	testbed.Must(t, dropped.is(t, "{.data.k}", "old"))
	f.expect(t, 0, "prune --delete --from-hub lost -n "+ns, "deleted")
	testbed.Must(t, cmp.Or(dropped.is(t, "{.data.k}", gone), kept.is(t, "{.data.k}", "old"), at(f.a.Bed, kind.ConfigMap, ns, "derived").is(t, "{.data.k}", "")))
	f.consent(t, ns)
	hub.annotate(t, "flyball.io/adopt", "true")
	kept.await(t, "{.data}", `{"k":"hub"}`)

	// An object from a backup of the lost hub brings its revisions along.
	f.a.Kubectl(t, "-n", ns, "apply", "--server-side", "--field-manager=flyball-federation", "-f", writeManifest(t,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: loaded, labels: {flyball.io/hub: lost}, annotations: {flyball.io/copy-revision: "5"}}, data: {k: newer}}`))
	f.hub.Apply(t, ns, strings.Replace(
		configMap("loaded", `flyball.io/adopt: "true", flyball.io/placement: '{"members":{"a":{}}}', flyball.io/revisions: '{"first":4}'`),
		optIn, optIn+", finalizers: ["+v1alpha1.FederationFinalizer+"]", 1))
	f.hub.AwaitEvent(t, ns, "loaded", "CopyFailed", "newer than this object")
	loaded := at(f.a.Bed, kind.ConfigMap, ns, "loaded")
	testbed.Must(t, loaded.is(t, "{.data.k}", "newer"))
	f.expect(t, 0, "prune --revert -n "+ns, "reverted")
	loaded.await(t, "{.data.k}", "hub")
}

func TestCopiesWithoutRevisions(t *testing.T) {
	f := federate(t, config.FederationSettings{})
	ns := f.namespace(t)
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 2, ""))
	hub.await(t, report, "a: 0 of 1 available; b: 0 of 1 available")
	f.flyball.Stop()
	for _, o := range []object{hub, a, b} {
		o.patch(t, `{"metadata":{"annotations":{"flyball.io/revisions":null,"flyball.io/copy-revision":null}}}`)
	}
	restore := hub.backUp(t)
	writes := f.memberWrites(ns)
	f.start(t)
	a.run(t, 1)
	hub.await(t, report, "a: 1 of 1 available; b: 0 of 1 available")
	f.awaitQuiet(t, ns)
	testbed.Must(t, testbed.Equal("writes to the members", f.memberWrites(ns), writes))

	hub.patch(t, `{"spec":{"replicas":4}}`)
	a.await(t, replicas, "2")
	f.flyball.Stop()
	restore()
	f.start(t)
	f.hub.AwaitEvent(t, ns, "web", "CopyIsNewer", "is newer")
	testbed.Must(t, a.is(t, replicas, "2"))
}
