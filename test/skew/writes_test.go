package skew

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/core/identity/aggregation"
	"github.com/flyball-io/flyball/internal/core/storage/binder"
	"github.com/flyball-io/flyball/internal/core/workload/deployment"
	"github.com/flyball-io/flyball/internal/core/workload/jobttl"
	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/test/testbed"
)

// novelOwner is an owner reference with a new field.
const novelOwner = "ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: newer-owner, uid: u}]"

func hasNovelOwner(obj metav1.Object) error {
	if !slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.Name == "newer-owner" }) {
		return fmt.Errorf("the owners are %+v", obj.GetOwnerReferences())
	}
	return nil
}

func TestAnUpdateKeepsNewFields(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	startNewer(t, bed).run(t, bed, binder.Controller(binder.Options{}))
	bed.Apply(t, ns, `---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: `+ns+`}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: newer-class, hostPath: {path: /data}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {volumeName: `+ns+`, accessModes: [ReadWriteOnce], storageClassName: newer-class, resources: {requests: {storage: 1Gi}}}}`)
	testbed.Eventually(t, func() error {
		volume, err := bed.Client.CoreV1().PersistentVolumes().Get(t.Context(), ns, metav1.GetOptions{})
		testbed.Must(t, cmp.Or(err, testbed.Equal("class", volume.Spec.StorageClassName, "newer-class")))
		claim, err := bed.Client.CoreV1().PersistentVolumeClaims(ns).Get(t.Context(), "a", metav1.GetOptions{})
		return cmp.Or(err, testbed.Equal("phase", claim.Status.Phase, corev1.ClaimBound))
	})
}

func TestScalingAndAStatusUpdateKeepNewFields(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	deployments := bed.Client.AppsV1().Deployments(ns)
	apply := func(replicas int) {
		bed.Apply(t, ns, fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: %d, selector: {matchLabels: {app: a}}, template: %s}}",
			replicas, template("newer-1", "Always")))
	}
	apply(0)
	condition := []byte(`{"status":{"conditions":[{"type":"Other","status":"True","message":"newer-note"}]}}`)
	_, err := deployments.Patch(t.Context(), "a", types.MergePatchType, condition, metav1.PatchOptions{}, "status")
	testbed.Must(t, err)
	p := startNewer(t, bed).run(t, bed, deployment.Controller, replicaset.Controller)
	p.AwaitQuiet(t, ns)
	d, err := deployments.Get(t.Context(), "a", metav1.GetOptions{})
	testbed.Must(t, cmp.Or(err, testbed.Equal("observedGeneration", d.Status.ObservedGeneration, 1), testbed.Equal("message", d.Status.Conditions[0].Message, "newer-note")))

	apply(1)
	awaitPod(t, bed, ns, "newer-1")
	testbed.Must(t, testbed.Equal("ReplicaSets created", p.Count("create", "replicasets", ns), 1))
}

func TestAdoptionKeepsNewFieldsOfOtherOwners(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	startNewer(t, bed).run(t, bed, replicaset.Controller)
	bed.Apply(t, ns, `---
{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app: a}, `+novelOwner+`}, spec: {containers: [{name: main, image: i}]}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, spec: {replicas: 2, selector: {matchLabels: {app: a}}, template: `+template("plain", "Always")+`}}`)
	testbed.Eventually(t, func() error {
		pod, err := bed.Client.CoreV1().Pods(ns).Get(t.Context(), "a", metav1.GetOptions{})
		return cmp.Or(err, hasNovelOwner(pod), testbed.Equal("owners", len(pod.OwnerReferences), 2))
	})
}

func TestAggregatedRulesKeepTheNewFieldsThatNarrowThem(t *testing.T) {
	bed := testbed.Shared(t)
	bed.Apply(t, "", `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: sum}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {in: sum}}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: part, labels: {in: sum}}, rules: [
  {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [newer-a]}, {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [newer-b]}]}`)
	p := startNewer(t, bed).run(t, bed, aggregation.Controller)
	testbed.Eventually(t, func() error {
		role, err := bed.Client.RbacV1().ClusterRoles().Get(t.Context(), "sum", metav1.GetOptions{})
		var names [][]string
		for _, rule := range role.Rules {
			names = append(names, rule.ResourceNames)
		}
		return cmp.Or(err, testbed.Equal("names", fmt.Sprint(names), "[[newer-a] [newer-b]]"))
	})
	p.AwaitQuiet(t, "")
	writes := p.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Name == "sum" })
	testbed.Must(t, testbed.Equal("writes", len(writes), 1))
}

func TestLeasesKeepNewFields(t *testing.T) {
	bed := testbed.Shared(t)
	leases, name := bed.Client.CoordinationV1().Leases(metav1.NamespaceSystem), "flyball-claim-"+jobttl.Controller.Name
	bed.Apply(t, metav1.NamespaceSystem, "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: "+name+", "+novelOwner+"}}")
	startNewer(t, bed).run(t, bed, jobttl.Controller)
	lease, err := leases.Get(t.Context(), name, metav1.GetOptions{})
	testbed.Must(t, cmp.Or(err, hasNovelOwner(lease)))
	if lease.Annotations["flyball.io/holders"] == "" {
		t.Error("the claim was not written")
	}
}

// A new field that is no pointer is in every answer, set or not, and may first show in the answer to a write.
func TestAProcessKeepsItsLeaseWhenAWriteIsAnsweredWithANewField(t *testing.T) {
	bed := testbed.Shared(t)
	server, slice, p := startNewer(t, bed), testbed.SliceOf(jobttl.Controller), testbed.NewProcess(t)
	// A Lease namespace of its own has no earlier Lease in which the watch could meet a new field.
	slice.LeaseNamespace = bed.Namespace(t)
	server.padsWrites.Store(true)
	bed.Start(t, p, loop.Options{Slice: slice, REST: server.reach(bed.Grant(t, slice.Needs())), Timing: claim.TimingFor(8 * time.Second)})
	p.Await(t, health.Active)
	renewals := func() []testbed.Request {
		return p.Requests(func(r testbed.Request) bool {
			return r.Verb == "update" && r.Name == "flyball-process-0" && r.Code != 0
		})
	}
	testbed.Eventually(t, func() error { return testbed.Equal("renewals", min(len(renewals()), 2), 2) })
	for _, r := range renewals() {
		testbed.Must(t, testbed.Equal("answer to a renewal", r.Code, http.StatusOK))
	}
	reads := p.Requests(func(r testbed.Request) bool { return r.Verb == "get" && r.Name == "flyball-process-0" })
	testbed.Must(t, testbed.Equal("reads to learn the new fields", len(reads), 1))
}

// dial returns a client that has met no new field yet.
func dial(t *testing.T, bed *testbed.Bed, rights ...rbac.Right) *client.Client {
	conn, err := wire.Dial(startNewer(t, bed).reach(bed.Grant(t, rbac.Needs{Slice: "skew", Fixed: rights})))
	testbed.Must(t, err)
	return client.New(client.Options{Conn: conn})
}

// editAfterRereading wants the edit refused for the first read, which comes in protobuf, and made for the second.
func editAfterRereading[T kind.Object](t *testing.T, api client.Objects[T], namespace, name string, change func(T)) {
	t.Helper()
	edit := func() error {
		obj, err := api.Get(t.Context(), namespace, name)
		testbed.Must(t, err)
		_, err = api.Edit(t.Context(), obj, change)
		return err
	}
	if err := edit(); !apierrors.IsConflict(err) {
		t.Fatalf("want a conflict for an object that lacks its new fields, got %v", err)
	}
	testbed.Must(t, edit())
}

func TestAPatchKeepsNewFieldsInAListThatItReplaces(t *testing.T) {
	bed := testbed.Shared(t)
	t.Run("taints", func(t *testing.T) {
		bed.Apply(t, "", "{apiVersion: v1, kind: Node, metadata: {name: tainted}, spec: {taints: [{key: a, effect: NoSchedule}, {key: b, value: newer-b, effect: NoSchedule}]}}")
		api := client.For(dial(t, bed, rbac.May(kind.Node, rbac.Get, rbac.Patch)), kind.Node)
		editAfterRereading(t, api, "", "tainted", func(node *corev1.Node) { node.Spec.Taints = node.Spec.Taints[1:] })
		node, err := bed.Client.CoreV1().Nodes().Get(t.Context(), "tainted", metav1.GetOptions{})
		testbed.Must(t, cmp.Or(err, testbed.Equal("first taint", node.Spec.Taints[0].ToString(), "b=newer-b:NoSchedule")))
	})
	t.Run("owners, read as metadata", func(t *testing.T) {
		ns := bed.Namespace(t)
		bed.Apply(t, ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, "+novelOwner+"}}")
		api := client.For(dial(t, bed, rbac.May(kind.ConfigMap, rbac.Get, rbac.Patch, rbac.Delete)), kind.ConfigMap.Metadata())
		editAfterRereading(t, api, ns, "a", func(obj kind.Object) {
			obj.SetOwnerReferences(append(obj.GetOwnerReferences(), metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Thing", Name: "b", UID: "v"}))
		})
		stored, err := bed.Client.CoreV1().ConfigMaps(ns).Get(t.Context(), "a", metav1.GetOptions{})
		testbed.Must(t, errors.Join(err, hasNovelOwner(stored), testbed.Equal("owners", len(stored.OwnerReferences), 2)))
	})
}

func TestAnObjectReadWithoutItsNewFieldsIsNotWrittenBack(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	bed.Apply(t, ns, "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{name: newer-port, port: 80}]}}")
	api := client.Updating(dial(t, bed, rbac.May(kind.Service, rbac.Get, rbac.Update)), kind.Service)
	service, err := api.Get(t.Context(), ns, "a")
	testbed.Must(t, err)
	if _, err := api.Update(t.Context(), service); !apierrors.IsConflict(err) {
		t.Errorf("want a conflict, got %v", err)
	}
}
