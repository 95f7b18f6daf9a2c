package composition

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/test/testbed"
)

// restart runs the three controllers again, this time under the roles that cover every discovered kind.
func restart(t *testing.T) *testbed.Process {
	var settings config.CompositionSettings
	return testbed.Shared(t).Run(t, controller(t, settings, "resource-graph-definition"), controller(t, settings, "graph-revision"), controller(t, settings, instanceSlice))
}

// work returns the writes and live reads in a namespace.
func work(p *testbed.Process, namespace string) []testbed.Request {
	return p.Requests(func(r testbed.Request) bool { return r.Namespace == namespace && r.Verb != "watch" && r.Verb != "list" })
}

func TestRestart(t *testing.T) {
	p := start(t, config.CompositionSettings{})
	settled, stale, edited, orphaned, kros := newScene(t), newScene(t), newScene(t), newScene(t), newScene(t)

	// The server rewrites or adds to each of these manifests.
	settled.define("Calm", `
    status: {meta: "${sealed.metadata.labels}", port: "${door.spec.ports[0]}", none: "${schema.metadata.?generateName}", pruned: "${schema.spec}"}
    spec: {dash-ed: string}
  resources:
  - {id: sealed, template: {apiVersion: v1, kind: Secret, metadata: {name: a, annotations: "${schema.metadata.annotations}"}, stringData: {k: v}}}
  - {id: door, template: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}}
  - {id: quota, template: {apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {cpu: 0.5}}}}`)
	const copier = `
  resources:
  - {id: source, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: source}}}
  - {id: out, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: out}, data: "${source.data}"}}`
	stale.define("Copier", copier)
	stale.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: source}, data: {a: x}}")
	edited.define("Refused", "\n    spec: {a: string}"+echo)
	edited.define("Spoilt", "\n    spec: {a: string}"+strings.Replace(echo, "name: out", "name: spoilt", 1))
	orphaned.define("Orphan", `
  resources:
  - {id: top, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${base.metadata.name}-top", finalizers: [test.flyball.io/hold]}}}
  - {id: base, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: base}}}`)
	calm, copied := settled.create("Calm", "c", "{dash-ed: x}"), stale.create("Copier", "c", "{}")
	refused, spoilt, orphan := edited.create("Refused", "r", "{a: x}"), edited.create("Spoilt", "s", "{a: x}"), orphaned.create("Orphan", "o", "{}")
	inherited := kros.create("Refused", "k", "{a: x}")
	settled.awaitReady(calm)
	stale.awaitReady(copied)
	edited.awaitReady(refused)
	edited.awaitReady(spoilt)
	orphaned.awaitReady(orphan)
	kros.awaitReady(inherited)

	edited.awaitCause(edited.define("Refused", "\n    spec: {b: string}"), "Inactive", "these changes could break instances")
	edited.awaitCause(edited.define("Spoilt", "\n    spec: {a: strnig}"), "Inactive", `unknown type "strnig"`)
	orphaned.delete("rgd/orphan")
	orphaned.awaitGone("rgd/orphan")
	orphaned.delete("gr/orphan-r00001")
	p.AwaitQuiet(t, settled.ns)

	// The process ends between an apply that adds a field and the record of it.
	p.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if out, _ := stale.read("configmaps/out", "{.data.b}"); r.Resource == "copiers" && r.IsWrite() && out != "" {
			return testbed.Answer(http.StatusServiceUnavailable, 0), nil
		}
		return send()
	})
	stale.patch("configmaps/source", `{"data":{"b":"y"}}`)
	stale.await("configmaps/out", "{.data.b}", "y")
	p.Stop()
	stale.patch("configmaps/source", `{"data":{"b":null}}`)

	// As kro leaves things: no record, and a field that it applied for an earlier template.
	kros.patch(inherited, fmt.Sprintf(`{"metadata":{"annotations":{%q:null,%q:null}}}`, convention.Applied, convention.NodeOrder))
	earlier := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"out","labels":%s},"data":{"v":%q,"dropped":"x"}}`, kros.get("configmaps/out", "{.metadata.labels}"), `{"a":"x"}`)
	_, err := kros.Client.CoreV1().ConfigMaps(kros.ns).Patch(t.Context(), "out", types.ApplyPatchType, []byte(earlier), metav1.PatchOptions{FieldManager: convention.FieldManager})
	testbed.Must(t, err)
	orphaned.delete(orphan)

	p = restart(t)
	stale.await("configmaps/out", "{.data}", `{"a":"x"}`)
	kros.await("configmaps/out", "{.data.dropped}", "")

	edited.patch(refused, `{"spec":{"a":"y"}}`)
	edited.patch(spoilt, `{"spec":{"a":"z"}}`)
	edited.await("configmaps/out", "{.data.v}", `{"a":"y"}`)
	edited.await("configmaps/spoilt", "{.data.v}", `{"a":"z"}`)

	orphaned.awaitCause(orphan, "DELETING", `resource "top"`)
	orphaned.expect("configmaps/base", "{.metadata.deletionTimestamp}", "")
	orphaned.patch("configmaps/base-top", `{"metadata":{"finalizers":null}}`)
	orphaned.awaitGone(orphan, "configmaps/base")

	p.AwaitQuiet(t, settled.ns)
	if requests := work(p, settled.ns); len(requests) > 0 {
		t.Errorf("a settled instance cost %+v", requests)
	}
	// The same process does serve it, so the silence was no oversight.
	settled.patch("secrets/a", `{"data":{"k":"eA=="}}`)
	settled.await("secrets/a", "{.data.k}", "dg==")
	if writes := p.Requests(func(r testbed.Request) bool {
		return r.IsWrite() && slices.Contains([]string{"resourcegraphdefinitions", "customresourcedefinitions"}, r.Resource) && strings.HasPrefix(r.Name, "calm")
	}); len(writes) > 0 {
		t.Errorf("a settled definition cost %+v", writes)
	}
}
