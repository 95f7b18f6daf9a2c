package composition

import (
	"flag"
	"fmt"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/test/testbed"
)

var instances = flag.Int("instances", 20, "how many instances TestRequestBudget makes")

// TestRequestBudget takes instances of a chain of five nodes through their whole life. The update changes every child.
func TestRequestBudget(t *testing.T) {
	p := start(t, config.CompositionSettings{})
	s := newScene(t)
	s.awaitReady(s.define("Five", `
    spec: {v: string}
    status: {v: "${door.metadata.labels.v}"}
  resources:
  - {id: account, template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: "${schema.metadata.name}", labels: {v: "${schema.spec.v}"}}}}
  - {id: key, template: {apiVersion: v1, kind: Secret, metadata: {name: "${account.metadata.name}"}, stringData: {v: "${account.metadata.labels.v}"}}}
  - {id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${key.metadata.name}"}, data: {v: "${string(key.data.v)}"}}}
  - id: app
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: "${config.metadata.name}", labels: {v: "${config.data.v}"}}
      spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: app}]}}}
  - {id: door, template: {apiVersion: v1, kind: Service, metadata: {name: "${app.metadata.name}", labels: {v: "${app.metadata.labels.v}"}}, spec: {clusterIP: None}}}`))
	counted := func() int { return len(p.Requests(func(r testbed.Request) bool { return r.Resource != "leases" })) }
	before := counted()
	refs := make([]string, *instances)
	for _, version := range []string{"one", "two"} {
		for i := range refs {
			refs[i] = s.create("Five", fmt.Sprint("i", i), "{v: "+version+"}")
		}
		for _, ref := range refs {
			s.await(ref, "{.status.state} {.status.v}", "ACTIVE "+version)
		}
	}
	for _, ref := range refs {
		s.delete(ref)
	}
	s.awaitGone(refs...)
	own := len(work(p, s.ns))
	t.Logf("%d instances cost %d writes and live reads, and %d requests in all", len(refs), own, counted()-before)
	// Creating: the finalizer, five applies, the record and the status. Updating: the last seven again. Deleting: five and the finalizer.
	if most := (8 + 7 + 6) * len(refs); own > most {
		t.Errorf("got %d requests, want at most %d", own, most)
	}
}
