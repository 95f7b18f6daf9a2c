package federation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/cli"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

// federation is the hub with the members "a" and "b".
type federation struct {
	hub     *testbed.Bed
	a, b    *memberBed
	config  *config.Config
	flyball *testbed.Process
}

func seconds(s float64) metav1.Duration {
	return metav1.Duration{Duration: time.Duration(s * float64(time.Second))}
}

func newFederation(t *testing.T, settings config.FederationSettings) *federation {
	t.Helper()
	hub := testbed.Shared(t)
	settings.ProbeTimeout = seconds(60)
	f := &federation{hub: hub, a: newMember(t, hub.Member(t, 1), "a"), b: newMember(t, hub.Member(t, 2), "b"), config: &config.Config{}}
	f.config.Federation = settings
	serveCRDs(t, hub)
	t.Cleanup(func() { f.checkMemberRights(t) })
	t.Cleanup(func() {
		for _, name := range []string{"a", "b"} {
			_, err := f.command(context.Background(), "unjoin", name)
			testbed.Must(t, err)
		}
	})
	return f
}

func serveCRDs(t *testing.T, hub *testbed.Bed) {
	t.Helper()
	for _, crd := range member.CRDs() {
		hub.ApplyObject(t, "", crd)
	}
	testbed.Eventually(t, func() error {
		served := hub.Discover(t)
		return testbed.Equal("CRDs served", served.Serves(member.Cluster.Source().Resource) && served.Serves(member.Policy.Source().Resource), true)
	})
}

// federate starts federation with both members ready.
func federate(t *testing.T, settings config.FederationSettings) *federation {
	t.Helper()
	f := newFederation(t, settings)
	f.begin(t)
	return f
}

// begin joins both members, starts flyball and waits until they are ready.
func (f *federation) begin(t *testing.T) {
	t.Helper()
	f.join(t, f.a)
	f.join(t, f.b)
	f.start(t)
	f.awaitCluster(t, "a", "ClusterReady")
	f.awaitCluster(t, "b", "ClusterReady")
}

func (f *federation) controllers(t *testing.T, names ...string) []loop.Controller {
	t.Helper()
	controllers, err := manager.Select(manager.Catalog(f.config), names)
	testbed.Must(t, err)
	return controllers
}

func (f *federation) start(t *testing.T) {
	t.Helper()
	f.flyball = f.hub.Run(t, f.controllers(t, "federation-cluster-controller", "federation-propagation-controller")...)
}

// command runs flyball against the hub, and returns what it printed.
func (f *federation) command(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer
	if cli.Execute(ctx, append(append([]string{"flyball"}, args...), "--kubeconfig", f.hub.Kubeconfig), nil, &out, &out) != 0 {
		return "", fmt.Errorf("flyball %s: %s", args[0], &out)
	}
	return out.String(), nil
}

func (f *federation) join(t *testing.T, m *memberBed) {
	t.Helper()
	_, err := f.command(t.Context(), "join", m.name, "--member-kubeconfig", save(t, m.kubeconfig()), "--label", "site="+m.name)
	testbed.Must(t, err)
}

func (f *federation) awaitCluster(t *testing.T, name, reason string) {
	t.Helper()
	at(f.hub, member.Cluster, "", name).await(t, "{.status.conditions[0].reason}", reason)
}

// namespace makes an enabled namespace, and waits for its copies.
func (f *federation) namespace(t *testing.T) string {
	t.Helper()
	meta := metav1.ObjectMeta{GenerateName: "test-", Labels: map[string]string{"flyball.io/federate": "true"}}
	ns, err := f.hub.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	testbed.Must(t, err)
	at(f.hub, kind.Namespace, "", ns.Name).await(t, members, "a: in place; b: in place")
	return ns.Name
}

// consent lets the objects of the namespace adopt.
func (f *federation) consent(t *testing.T, ns string) {
	t.Helper()
	at(f.hub, kind.Namespace, "", ns).annotate(t, "flyball.io/adopt", "contents")
}

// everywhere returns the object on the hub and in each member.
func (f *federation) everywhere(k kind.Any, namespace, name string) (hub, a, b object) {
	return at(f.hub, k, namespace, name), at(f.a.Bed, k, namespace, name), at(f.b.Bed, k, namespace, name)
}

// written returns the writes that flyball has sent for the namespace, to the hub and the members.
func (f *federation) written(namespace string) (writes []testbed.Request) {
	for _, traffic := range []*testbed.Traffic{f.flyball.Traffic, f.a.traffic, f.b.traffic} {
		writes = append(writes, traffic.Requests(func(r testbed.Request) bool {
			return r.IsWrite() && r.Namespace == namespace && r.Resource != "namespaces"
		})...)
	}
	return writes
}

func (f *federation) writes(namespace string) int { return len(f.written(namespace)) }

func (f *federation) awaitQuiet(t *testing.T, namespace string) {
	t.Helper()
	testbed.Eventually(t, testbed.NoMore(func() []testbed.Request { return f.written(namespace) }))
}

// Paths into objects.
const (
	replicas = "{.spec.replicas}"
	members  = `{.metadata.annotations.flyball\.io/members}`
	report   = `{.status.conditions[?(@.type=="Federated")].message}`
	gone     = "<gone>"
)

// object names one object in one cluster.
type object struct {
	bed             *testbed.Bed
	resource        schema.GroupVersionResource
	namespace, name string
}

func at(bed *testbed.Bed, k kind.Any, namespace, name string) object {
	return object{bed, k.Source().GroupVersionResource, namespace, name}
}

// read evaluates a JSONPath template, as kubectl does.
func (o object) read(t *testing.T, template string) string {
	t.Helper()
	obj, err := o.bed.Dynamic.Resource(o.resource).Namespace(o.namespace).Get(t.Context(), o.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return gone
	}
	testbed.Must(t, err)
	text, err := testbed.Fill(template, obj)
	testbed.Must(t, err)
	return text
}

func (o object) is(t *testing.T, template, want string) error {
	t.Helper()
	return testbed.Equal(fmt.Sprintf("%s %s in %s: %s", o.resource.Resource, o.name, filepath.Base(o.bed.Dir), template), o.read(t, template), want)
}

func (o object) await(t *testing.T, template, want string) {
	t.Helper()
	testbed.Eventually(t, func() error { return o.is(t, template, want) })
}

func (o object) awaitCopy(t *testing.T) {
	t.Helper()
	o.await(t, "{.metadata.name}", o.name)
}

func (o object) awaitGone(t *testing.T) {
	t.Helper()
	o.await(t, "{.metadata.name}", gone)
}

func (o object) patch(t *testing.T, patch string, subresource ...string) {
	t.Helper()
	_, err := o.bed.Dynamic.Resource(o.resource).Namespace(o.namespace).Patch(t.Context(), o.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	testbed.Must(t, err)
}

func (o object) setStatus(t *testing.T, status string) {
	t.Helper()
	o.awaitCopy(t)
	o.patch(t, `{"status":`+status+`}`, "status")
}

func (o object) annotate(t *testing.T, key, value string) {
	t.Helper()
	o.patch(t, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func (o object) delete(t *testing.T, policy ...metav1.DeletionPropagation) {
	t.Helper()
	opts := metav1.DeleteOptions{PropagationPolicy: new(cmp.Or(append(policy, metav1.DeletePropagationBackground)...))}
	testbed.Must(t, o.bed.Dynamic.Resource(o.resource).Namespace(o.namespace).Delete(t.Context(), o.name, opts))
}

// run waits for a member's Deployment to have the replicas, and reports them available as its controller would.
func (o object) run(t *testing.T, n int) {
	t.Helper()
	o.await(t, replicas, fmt.Sprint(n))
	o.setStatus(t, fmt.Sprintf(`{"observedGeneration":%s,"replicas":%d,"updatedReplicas":%[2]d,"readyReplicas":%[2]d,"availableReplicas":%[2]d}`, o.read(t, "{.metadata.generation}"), n))
}

const optIn = `labels: {flyball.io/federate: "true"}`

// deployment returns the manifest of an opted-in Deployment. annotations is the inside of a YAML map.
func deployment(name string, replicas int, annotations string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s, %s, annotations: {%s}}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: main, image: "example.com/app:1"}]}
`, name, optIn, annotations, replicas)
}

func configMap(name, annotations string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, %s, annotations: {%s}}, data: {k: hub}}\n", name, optIn, annotations)
}

const selectorKey = "federation.alpha.kubernetes.io/cluster-selector"

func selecting(site string) string {
	return fmt.Sprintf(`[{"key":"site","operator":"=","values":[%q]}]`, site)
}

func onlyIn(site string) string { return fmt.Sprintf("%s: '%s'", selectorKey, selecting(site)) }
