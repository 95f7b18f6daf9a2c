//go:build extended

package faults

import (
	"crypto/ed25519"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// scenario is a short story of one user. In its text RUN stands for the run's name, UID(target) for the UID
// of an object that it has created, and TOLERATIONS for the list that keeps other runs' drains from it.
type scenario struct {
	name string
	// writes is about how many flyball makes for it, Events aside, and a little over.
	writes int
	// federated enables federation in its namespace, and drains says that it taints a member.
	federated, drains bool
	moves             []move
}

// move is what the user does, and then waits for.
type move struct {
	do    []action
	until []condition
}

func do(actions ...action) move { return move{do: actions} }

func (m move) await(conditions ...condition) move { return move{m.do, conditions} }

// workload returns the fields of a spec that select and make pods. They name their node, which spares the scheduler.
func workload(app string) string {
	return fmt.Sprintf(`selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {nodeName: node-1, %s}}`, app, containers(1))
}

func containers(version int) string {
	return fmt.Sprintf(`containers: [{name: main, image: "example.com/app:%d"}]`, version)
}

var newImage = "spec: {template: {spec: {" + containers(2) + "}}}"

func job(fields, fate string) string {
	return fmt.Sprintf(`spec: {%s, template: {metadata: {annotations: {sandbox.flyball.io/state: %s}}, spec: {nodeName: node-1, restartPolicy: Never, %s}}}`, fields, fate, containers(1))
}

func ownedBy(owners ...string) string {
	var refs string
	for _, owner := range owners {
		refs += fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, name: %s, uid: "UID(configmaps/%[1]s)", blockOwnerDeletion: true}, `, owner)
	}
	return "ownerReferences: [" + refs + "]"
}

func mounting(node string) string {
	return fmt.Sprintf("spec: {nodeName: RUN-%s, %s, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}", node, containers(1))
}

func requestCertificate(target string) move {
	// The key is fixed, because a random request's base64 might contain "RUN".
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "user"}, nil, nil)
	if err != nil {
		panic(err)
	}
	spec := fmt.Sprintf("spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], request: %s}", base64.StdEncoding.EncodeToString(request))
	return do(create(target, spec), patch(target, `status: {conditions: [{type: Approved, status: "True"}]}`, "approval")).await(has(target, "{.status.certificate}"))
}

// scenariosNamed returns those with the names, or all if there are no names.
func scenariosNamed(names []string) (chosen []*scenario) {
	for i := range scenarios {
		if len(names) == 0 || slices.Contains(names, scenarios[i].name) {
			chosen = append(chosen, &scenarios[i])
		}
	}
	return chosen
}

const (
	background, foreground, orphan = metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan

	attaches  = `annotations: {volumes.kubernetes.io/controller-managed-attach-detach: "true"}`
	disk      = "kubernetes.io/csi/csi.sandbox.flyball.io^RUN"
	attached  = "{.status.volumesAttached[*].name}"
	available = "{.status.replicas} {.status.availableReplicas}"
	updated   = "{.status.observedGeneration} {.status.updatedReplicas} " + available
	scheduled = "{.status.observedGeneration} {.status.updatedNumberScheduled} {.status.numberAvailable}"
	complete  = `{.status.conditions[?(@.type=="Complete")].status}`
	failed    = `{.status.conditions[?(@.type=="Failed")].status}`
	ready     = `{.status.conditions[?(@.type=="Ready")].status}`
	replicas  = "{.spec.replicas}"
	ports     = "{.subsets[*].ports[*].port}"
	hasRange  = "{.spec.podCIDR}"
)

var scenarios = []scenario{
	{name: "rollout", writes: 26, moves: []move{
		do(create("deployments/web", "spec: {replicas: 2, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}, "+workload("web")+"}")).
			await(is("deployments/web", updated, "1 2 2 2")),
		do(patch("deployments/web", newImage)).await(is("deployments/web", updated, "2 2 2 2")),
	}},
	{name: "service", writes: 20, moves: []move{
		do(create("services/web", "spec: {selector: {app: web}, ports: [{port: 80}]}"), create("replicasets/web", "spec: {replicas: 3, "+workload("web")+"}")).
			await(is("replicasets/web", available, "3 3"), is("endpoints/web", ports, "80")),
		do(patch("replicasets/web", "spec: {replicas: 2}")).await(is("replicasets/web", available, "2 2")),
	}},
	{name: "jobs", writes: 28, moves: []move{
		do(create("jobs/plain", job("completions: 3, parallelism: 2", "succeeded"))).await(is("jobs/plain", complete, "True")),
		do(create("jobs/indexed", job("completions: 2, parallelism: 2, completionMode: Indexed", "succeeded")), create("jobs/doomed", job("backoffLimit: 0", "failed"))).
			await(is("jobs/indexed", complete, "True"), is("jobs/doomed", failed, "True")),
	}},
	{name: "statefulset", writes: 16, moves: []move{
		do(create("statefulsets/db", "spec: {replicas: 2, "+workload("db")+"}")).await(is("statefulsets/db", updated, "1 2 2 2")),
		do(patch("statefulsets/db", newImage)).await(is("statefulsets/db", updated, "2 2 2 2")),
	}},
	{name: "daemonset", writes: 16, moves: []move{
		do(create("daemonsets/agent", `spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}},
			spec: {nodeSelector: {sandbox.flyball.io/simulated: "true"}, `+containers(1)+"}}}")).await(is("daemonsets/agent", scheduled, "1 2 2")),
		do(patch("daemonsets/agent", newImage)).await(is("daemonsets/agent", scheduled, "2 2 2")),
	}},
	{name: "ownership", writes: 21, moves: []move{
		do(create("configmaps/going", ""), create("configmaps/staying", ""),
			create("configmaps/child", "", ownedBy("going")), create("configmaps/grandchild", "", ownedBy("child")),
			create("configmaps/shared", "", ownedBy("going", "staying")), remove("configmaps/going", foreground)).
			await(gone("configmaps/going"), gone("configmaps/grandchild")),
		do(create("replicasets/app", "spec: {replicas: 2, "+workload("app")+"}")).await(is("replicasets/app", available, "2 2")),
		do(remove("replicasets/app", orphan)).await(gone("replicasets/app")),
		do(create("replicasets/app", "spec: {replicas: 3, "+workload("app")+"}")).await(is("replicasets/app", available, "3 3")),
	}},
	{name: "nodes", writes: 5, moves: []move{
		do(create("nodes/RUN-a", ""), create("nodes/RUN-b", "")).await(has("nodes/RUN-a", hasRange), has("nodes/RUN-b", hasRange)),
		do(remove("nodes/RUN-a", background), create("nodes/RUN-a", ""), create("nodes/RUN-c", "")).await(has("nodes/RUN-a", hasRange), has("nodes/RUN-c", hasRange)),
	}},
	{name: "volume", writes: 18, moves: []move{
		do(create("nodes/RUN-a", "", attaches), create("nodes/RUN-b", "", attaches),
			create("persistentvolumes/RUN", "spec: {storageClassName: RUN, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: csi.sandbox.flyball.io, volumeHandle: RUN}}"),
			create("persistentvolumeclaims/data", "spec: {storageClassName: RUN, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"),
			create("pods/first", mounting("a"))).await(is("nodes/RUN-a", attached, disk)),
		do(create("pods/second", mounting("b")), remove("pods/first", background)).await(is("nodes/RUN-b", attached, disk), is("nodes/RUN-a", attached, "")),
	}},
	{name: "certificate", writes: 3, moves: []move{
		requestCertificate("certificatesigningrequests/RUN-a"),
		requestCertificate("certificatesigningrequests/RUN-b"),
	}},
	{name: "graph", writes: 20, moves: []move{
		do(create("sites/shop", "spec: {}")).await(is("sites/shop", ready, "True")),
		do(patch("sites/shop", "spec: {greeting: welcome, banner: false}")).await(is("configmaps/shop-report", "{.data.greeting}", "welcome"), gone("configmaps/shop-banner")),
	}},
	spreading, draining, selecting, copyingWhole, restoring,
}
