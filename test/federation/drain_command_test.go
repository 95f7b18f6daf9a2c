package federation

import (
	"cmp"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestDrainCommand(t *testing.T) {
	const taints = "{.spec.taints[*].key}"
	f := federate(t, config.FederationSettings{})
	cluster := at(f.hub, member.Cluster, "", "a")
	ns, other := f.namespace(t), f.namespace(t)
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	pinned, pinnedInA, _ := f.everywhere(kind.Deployment, other, "pinned")
	f.hub.Apply(t, ns, deployment("web", 4, "")+"---\n"+configMap("c", ""))
	f.hub.Apply(t, other, deployment("pinned", 1, onlyIn("a")))
	a.run(t, 2)
	b.run(t, 2)
	pinnedInA.run(t, 1)
	hub.await(t, "{.status.availableReplicas}", "4")
	pinned.await(t, "{.status.availableReplicas}", "1")

	f.expect(t, 1, "drain nobody", `"nobody" is not a member`)
	f.expect(t, 2, "drain a --dry-run", "deployments.apps/web moves it is to be left to b", "deployments.apps/pinned stuck it has nowhere to go")
	detached := at(f.hub, kind.Namespace, "", other)
	detached.patch(t, `{"metadata":{"labels":{"flyball.io/federate":null}}}`)
	f.expect(t, 2, "drain a --dry-run", "deployments.apps/pinned stuck its namespace has lost the label")
	detached.patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
	testbed.Must(t, cluster.is(t, taints, ""))

	f.expect(t, 3, "drain a --timeout 2s", "it waits for its replacement in b, with 2 left here", "The drain goes on")
	testbed.Must(t, cmp.Or(cluster.is(t, taints, "flyball.io/drain"), a.is(t, replicas, "2")))
	b.run(t, 4)
	f.expect(t, 2, "drain a --timeout 60s", "deployments.apps/pinned stuck it has nowhere to go", "a is not drained: 1 object cannot go")
	testbed.Must(t, cmp.Or(a.is(t, replicas, gone), at(f.a.Bed, kind.ConfigMap, ns, "c").is(t, "{.data.k}", gone), pinnedInA.is(t, replicas, "1")))
	pinned.delete(t)
	f.expect(t, 0, "drain a --timeout 60s", "a is drained.")
	testbed.Must(t, cluster.is(t, taints, "flyball.io/drain"))

	f.expect(t, 0, "drain a --undo", "takes its share again")
	a.await(t, replicas, "2")
	testbed.Must(t, b.is(t, replicas, "4"))
	a.run(t, 2)
	b.await(t, replicas, "2")

	cluster.patch(t, `{"spec":{"taints":[{"key":"own","effect":"NoSchedule"}]}}`)
	f.expect(t, 0, "drain a --undo", "a was not drained.", "own:NoSchedule")
	testbed.Must(t, cluster.is(t, taints, "own"))

	// The hub has none of a StatefulSet's claims, but the report names them, also once the copy has gone.
	cluster.patch(t, `{"spec":{"taints":null}}`)
	hub.delete(t)
	f.hub.Apply(t, other, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, `+optIn+`}, spec: {
  selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`)
	_, dbInA, dbInB := f.everywhere(kind.StatefulSet, other, "db")
	dbInA.run(t, 1)
	dbInB.run(t, 1)
	const claims = "persistentvolumeclaims/data-db-* stays it holds data"
	f.expect(t, 0, "drain a --dry-run", claims)
	f.expect(t, 0, "drain a --timeout 60s", claims, "a is drained.")
	testbed.Must(t, dbInA.is(t, replicas, gone))
}
