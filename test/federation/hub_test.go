package federation

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

func local(manifest string) string { return strings.Replace(manifest, optIn, "labels: {}", 1) }

func TestSharedHub(t *testing.T) {
	f := federate(t, config.FederationSettings{})
	f.hub.Run(t, f.controllers(t, "deployment-controller", "replicaset-controller")...)
	pods := func(t *testing.T, ns, app string, want int) error {
		list, err := f.hub.Client.CoreV1().Pods(ns).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		return cmp.Or(err, testbed.Equal("pods of "+app, len(list.Items), want))
	}
	ns := f.namespace(t)
	f.hub.Apply(t, ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")

	t.Run("an opted-in Deployment runs in the members alone, until it opts out", func(t *testing.T) {
		hub, a, _ := f.everywhere(kind.Deployment, ns, "web")
		f.hub.Apply(t, ns, deployment("web", 2, "")+"---"+local(deployment("local", 1, "")))
		a.run(t, 1)
		testbed.Eventually(t, func() error { return pods(t, ns, "local", 1) })
		hub.await(t, "{.status.availableReplicas}", "1")
		testbed.Must(t, cmp.Or(pods(t, ns, "web", 0), at(f.a.Bed, kind.Deployment, ns, "local").is(t, replicas, gone)))

		hub.patch(t, `{"metadata":{"labels":{"flyball.io/federate":null}}}`)
		testbed.Eventually(t, func() error { return pods(t, ns, "web", 2) })
		f.hub.AwaitEvent(t, ns, "web", "WaitingForMembers", "copies stay while they are needed")
		testbed.Must(t, cmp.Or(a.is(t, replicas, "1"), hub.is(t, report, "")))

		// The copy goes once the hub's own pods are available.
		for _, pod := range f.hub.Pods(t, ns) {
			at(f.hub, kind.Pod, ns, pod.Name).setStatus(t, `{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`)
		}
		a.awaitGone(t)
		hub.await(t, "{.metadata.finalizers}", "")
	})

	refused := func(t *testing.T, ns, name, why string) {
		t.Helper()
		f.hub.AwaitEvent(t, ns, name, "NotFederated", why)
		hub, a, _ := f.everywhere(kind.Deployment, ns, name)
		testbed.Must(t, cmp.Or(hub.is(t, "{.metadata.finalizers}", ""), a.is(t, replicas, gone)))
	}
	t.Run("a running workload is refused", func(t *testing.T) {
		hub := at(f.hub, kind.Deployment, ns, "local")
		hub.await(t, "{.status.replicas}", "1")
		hub.patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
		refused(t, ns, "local", "it has pods on the hub")
		testbed.Must(t, pods(t, ns, "local", 1))
	})
	t.Run("a namespace has to be enabled", func(t *testing.T) {
		plain := f.hub.Namespace(t)
		f.hub.Apply(t, plain, deployment("web", 2, ""))
		refused(t, plain, "web", "namespace is not enabled")
		at(f.hub, kind.Namespace, "", plain).patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
		at(f.a.Bed, kind.Deployment, plain, "web").awaitCopy(t)
	})
	t.Run("flyball's own namespace runs as usual, whatever its labels", func(t *testing.T) {
		at(f.hub, kind.Namespace, "", member.Namespace).patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
		at(f.hub, kind.Secret, member.Namespace, "member-a").patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
		f.hub.Apply(t, member.Namespace, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n---"+deployment("flyball", 1, ""))
		refused(t, member.Namespace, "flyball", "is ever federated")
		f.hub.AwaitEvent(t, member.Namespace, "member-a", "NotFederated", "is ever federated")
		testbed.Eventually(t, func() error { return pods(t, member.Namespace, "flyball", 1) })
	})
	t.Run("workloads are refused where another manager runs the hub", func(t *testing.T) {
		f.hub.Apply(t, "kube-system", fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kube-controller-manager},
spec: {holderIdentity: other, leaseDurationSeconds: 600, renewTime: %q}}`, time.Now().UTC().Format(metav1.RFC3339Micro)))
		defer at(f.hub, kind.Lease, "kube-system", "kube-controller-manager").delete(t)
		f.hub.Apply(t, ns, deployment("rivalled", 2, ""))
		refused(t, ns, "rivalled", "another controller manager")
	})
}

func TestFrontEnd(t *testing.T) {
	f := newFederation(t, config.FederationSettings{})
	f.join(t, f.a)
	f.join(t, f.b)
	address := testbed.FreeAddress(t)
	ns := f.hub.Namespace(t)
	f.hub.Apply(t, ns, local(deployment("web", 4, ""))+"---\n"+local(configMap("c", ""))+"---\n{apiVersion: v1, kind: Secret, metadata: {name: s}}")

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := f.command(ctx, "federation-controller-manager", "--address=127.0.0.1", "--port="+strings.TrimPrefix(address, "127.0.0.1:"),
			"--controllers=secrets=false,service-dns=false", "--leader-elect", "--leader-elect-resource-lock=configmaps",
			"--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s", "--concurrent-job-syncs=1")
		ended <- err
	}()
	defer func() {
		stop()
		testbed.Must(t, <-ended)
	}()

	_, a, b := f.everywhere(kind.Deployment, ns, "web")
	testbed.Eventually(t, func() error {
		return testbed.Equal("both have a copy", a.read(t, replicas) != gone && b.read(t, replicas) != gone, true)
	})
	at(f.hub, kind.ConfigMap, ns, "c").await(t, members, "a: in place; b: in place")
	at(f.hub, kind.Lease, "federation-only", "federation-controller-manager-leader-election").await(t, "{.spec.leaseDurationSeconds}", "60")
	for _, stays := range []object{
		at(f.a.Bed, kind.Secret, ns, "s"), at(f.a.Bed, kind.Namespace, "", "federation-only"), at(f.a.Bed, kind.Namespace, "", member.Namespace),
	} {
		testbed.Must(t, stays.is(t, "{.metadata.name}", gone))
	}
	testbed.Must(t, at(f.hub, kind.Service, "default", "kubernetes").is(t, "{.metadata.finalizers}", ""))
	for _, path := range []string{"/healthz", "/metrics", "/debug/pprof/"} {
		response, err := http.Get("http://" + address + path)
		testbed.Must(t, err)
		testbed.Must(t, cmp.Or(response.Body.Close(), testbed.Equal(path, response.StatusCode, http.StatusOK)))
	}
}
