//go:build extended

package faults

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/test/faults/checker"
)

const (
	optIn = `labels: {flyball.io/federate: "true"}`
	// placed opts an object in under the policy p.
	placed = optIn + ", annotations: {flyball.io/placement-policy: p}"

	// perMember is what the hub says of each member, in whichever of the two places the kind has it.
	perMember = `{.status.conditions[?(@.type=="Federated")].message}{.metadata.annotations.flyball\.io/members}`
	inBoth    = "member-1: in place; member-2: in place"
	notice    = "{.data.text}"

	claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	keyVolume = "{name: key, secret: {secretName: key}}"
)

// lingering is workload for pods that have volumes, and go on needing them for a second once they are deleted.
func lingering(app string, volumes ...string) string {
	return fmt.Sprintf(`selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}, annotations: {sandbox.flyball.io/linger: 1s}},
		spec: {nodeName: node-1, %s, volumes: [%s]}}`, app, containers(1), strings.Join(volumes, ", "))
}

func policy(name, fields string) action {
	return create("placementpolicies/"+name, "spec: {tolerations: TOLERATIONS, "+fields+"}")
}

// evenly is the policy p for a scenario that empties a member. A run that starts over may find its replicas where it left them.
var evenly = policy("p", "rebalance: true")

// runs holds once the hub reports that each member has so many of the workload's pods, all available. With 0 it has no copy.
func runs(target string, counts ...int) condition {
	var lines []string
	for i, n := range counts {
		if n > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d of %[2]d available", members[i], n))
		}
	}
	return is(target, perMember, strings.Join(lines, "; "))
}

func reports(target, part string) condition {
	return shows(target, perMember, func(_ *run, got string) bool { return strings.Contains(got, part) })
}

var spreading = scenario{name: "federation", writes: 26, federated: true, moves: []move{
	do(policy("p", ""), create("configmaps/notice", "data: {text: open}", placed), create("deployments/web", "spec: {replicas: 2, "+workload("web")+"}", placed)).
		await(runs("deployments/web", 1, 1), is("member-2:configmaps/notice", notice, "open")),
	do(patch("deployments/web", "spec: {replicas: 4}"), remove("configmaps/notice", background)).
		await(runs("deployments/web", 2, 2), gone("configmaps/notice")),
}}

var draining = scenario{name: "drain", writes: 82, federated: true, drains: true, moves: []move{
	do(evenly, create("secrets/key", "", placed), create("persistentvolumeclaims/files", claimSpec, placed),
		create("services/web", "spec: {selector: {app: web}, ports: [{port: 80}]}", placed),
		create("deployments/web", "spec: {replicas: 4, "+lingering("web", keyVolume, "{name: files, persistentVolumeClaim: {claimName: files}}")+"}", placed),
		// Whoever just deletes this set deletes its claims.
		create("statefulsets/db", "spec: {replicas: 1, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, "+
			"volumeClaimTemplates: [{metadata: {name: data}, "+claimSpec+"}], "+lingering("db", keyVolume)+"}", placed)).
		await(runs("deployments/web", 2, 2), runs("statefulsets/db", 1, 1), is("secrets/key", perMember, inBoth), has("member-1:persistentvolumeclaims/files", "{.spec}")),
	// The member must get its share back without rebalancing.
	do(patch("placementpolicies/p", "spec: {rebalance: false}"), drain).await(runs("deployments/web", 0, 4), runs("statefulsets/db", 0, 1), gone("member-1:secrets/key"), gone("member-1:services/web"),
		reports("persistentvolumeclaims/files", "stays since it holds data")),
	do(undoDrain).await(runs("deployments/web", 2, 2), runs("statefulsets/db", 1, 1), is("secrets/key", perMember, inBoth)),
}}

var selecting = scenario{name: "selection", writes: 36, federated: true, moves: []move{
	do(evenly, create("secrets/key", "", placed), create("deployments/web", "spec: {replicas: 2, "+lingering("web", keyVolume)+"}", placed)).
		await(runs("deployments/web", 1, 1), is("secrets/key", perMember, inBoth)),
	do(patch("placementpolicies/p", "spec: {clusterSelector: {matchLabels: {region: misspelt}}}")).
		await(reports("deployments/web", "nowhere to go"), reports("secrets/key", "nowhere to go")),
	do(patch("placementpolicies/p", "spec: {clusterSelector: null, clusters: [{name: member-2}]}")).
		await(runs("deployments/web", 0, 2), gone("member-1:secrets/key")),
}}

var copyingWhole = scenario{name: "each", writes: 28, federated: true, moves: []move{
	do(policy("p", ""), create("deployments/web", "spec: {replicas: 2, "+workload("web")+"}", placed)).await(runs("deployments/web", 1, 1)),
	do(patch("placementpolicies/p", "spec: {replicas: Each}")).await(runs("deployments/web", 2, 2)),
	do(patch("placementpolicies/p", "spec: {replicas: Divide}")).await(runs("deployments/web", 1, 1)),
}}

// edit is what the backup lacks: more replicas, and other data in one more member.
var edit = do(patch("configmaps/notice", "metadata: {annotations: {flyball.io/placement-policy: p}}, data: {text: closed}"), patch("deployments/web", "spec: {replicas: 4}")).
	await(runs("deployments/web", 2, 2), is("configmaps/notice", perMember, inBoth), is("member-1:configmaps/notice", notice, "closed"))

// restoring puts single objects back, so that any fault can strike it. The fault "etcd restore" puts back all of the hub.
var restoring = scenario{name: "restore", writes: 37, federated: true, moves: []move{
	do(policy("p", ""), policy("first", "clusters: [{name: member-1}]"),
		create("configmaps/notice", "data: {text: open}", optIn, "annotations: {flyball.io/placement-policy: first}"),
		create("deployments/web", "spec: {replicas: 2, "+workload("web")+"}", placed)).
		await(runs("deployments/web", 1, 1), is("configmaps/notice", perMember, "member-1: in place")),
	do(append([]action{backUp("configmaps/notice"), backUp("deployments/web")}, edit.do...)...).await(edit.until...),
	do(putBack("configmaps/notice"), putBack("deployments/web")).await(reports("configmaps/notice", "is newer"), reports("deployments/web", "is newer")),
	edit,
}}

func backUp(target string) action {
	return func(ctx context.Context, r *run) (err error) {
		api, _, name := r.api(target)
		r.backups[target], err = api.Get(ctx, name, metav1.GetOptions{})
		return err
	}
}

// putBack overwrites the object with its backup, flyball's annotations included.
func putBack(target string) action {
	return func(ctx context.Context, r *run) error {
		obj := r.backups[target].DeepCopy()
		obj.SetResourceVersion("")
		plural, _, _ := strings.Cut(target, "/")
		_, err := r.clusters[checker.Hub].restorer.Resource(resourceOf(plural)).Namespace(r.name).Update(ctx, obj, metav1.UpdateOptions{})
		return err
	}
}

// drainKey is that of `flyball drain`. Runs share the members, so each gives the taint a value of its own.
const drainKey = "flyball.io/drain"

// shareTaints gives each run that drains its taint, and has all others tolerate that.
func shareTaints(all []*run) {
	for i, r := range all {
		r.taint = strconv.Itoa(i)
		var others []string
		for j, other := range all {
			if other.drains && j != i {
				others = append(others, fmt.Sprintf(`{key: %s, value: "%d"}`, drainKey, j))
			}
		}
		r.tolerations = "[" + strings.Join(others, ", ") + "]"
	}
}

func drain(ctx context.Context, r *run) error {
	return r.setTaints(ctx, map[string]any{"key": drainKey, "value": r.taint, "effect": "NoExecute"})
}

func undoDrain(ctx context.Context, r *run) error { return r.setTaints(ctx) }

// setTaints replaces the run's taints on the first member.
func (r *run) setTaints(ctx context.Context, own ...any) error {
	api, _, name := r.api("clusters/" + members[0])
	member, err := api.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	taints, _, _ := unstructured.NestedSlice(member.Object, "spec", "taints")
	taints = slices.DeleteFunc(taints, func(taint any) bool { return taint.(map[string]any)["value"] == r.taint })
	if err := unstructured.SetNestedSlice(member.Object, append(taints, own...), "spec", "taints"); err != nil {
		return err
	}
	_, err = api.Update(ctx, member, metav1.UpdateOptions{})
	return err
}
