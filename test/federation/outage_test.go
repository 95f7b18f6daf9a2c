package federation

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestOutages(t *testing.T) {
	const grace = 3 * time.Second
	f := federate(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 2, FailoverAfter: metav1.Duration{Duration: grace}})
	ns := f.namespace(t)
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	service, _, _ := f.everywhere(kind.Service, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 6, "")+"---\n"+serviceOptedIn+"\n---\n"+configMap("both", "")+"---\n"+configMap("one", onlyIn("a")))
	a.run(t, 3)
	b.run(t, 3)
	f.a.serve(t, ns, "192.0.2.1", true)
	f.b.serve(t, ns, "192.0.2.2", true)
	const bothHealthy = `{"items":[{"cluster":"a","items":[{"ip":"192.0.2.1"}]},{"cluster":"b","items":[{"ip":"192.0.2.2"}]}]}`
	service.await(t, addresses, bothHealthy)

	t.Run("if every member is unreachable nothing moves", func(t *testing.T) {
		record := hub.read(t, `{.metadata.annotations.flyball\.io/placement}`)
		f.a.cut()
		f.b.cut()
		f.awaitCluster(t, "a", "ClusterNotReachable")
		f.awaitCluster(t, "b", "ClusterNotReachable")
		hub.await(t, report, "a: unreachable; b: unreachable")
		testbed.Consistently(t, grace+time.Second, func() error {
			return cmp.Or(hub.is(t, `{.metadata.annotations.flyball\.io/placement}`, record), service.is(t, addresses, bothHealthy))
		})
	})

	t.Run("a lost member's share starts elsewhere", func(t *testing.T) {
		f.a.mend()
		a.await(t, replicas, "6")
		hub.await(t, report, "a: 3 of 6 available; b: unreachable, failed over")
		f.hub.AwaitEvent(t, ns, "web", "FailedOver", "b has been unreachable")
		// Its address stays until its pods have begun to be replaced.
		a.setStatus(t, `{"observedGeneration":`+a.read(t, generation)+`}`)
		f.awaitQuiet(t, ns)
		testbed.Must(t, service.is(t, addresses, bothHealthy))
		a.run(t, 6)
		service.await(t, addresses, `{"items":[{"cluster":"a","items":[{"ip":"192.0.2.1"}]},{"cluster":"b"}]}`)
		hub.await(t, "{.status.availableReplicas} {.status.observedGeneration}", "6 "+hub.read(t, "{.metadata.generation}"))
	})

	both, _, bothInB := f.everywhere(kind.ConfigMap, ns, "both")
	t.Run("deletion waits only for members that may hold a copy, and names them", func(t *testing.T) {
		one := at(f.hub, kind.ConfigMap, ns, "one")
		one.delete(t)
		one.awaitGone(t)
		both.delete(t)
		f.hub.AwaitEvent(t, ns, "both", "WaitingForMembers", "from b (unreachable)")
		testbed.Must(t, bothInB.is(t, "{.data.k}", "hub"))
	})

	t.Run("surplus replicas go only when those that stay are available", func(t *testing.T) {
		b.setStatus(t, `{"readyReplicas":1,"availableReplicas":1}`)
		f.b.mend()
		hub.await(t, report, "a: 6 of 5 available; b: 1 of 3 available")
		b.run(t, 3)
		a.run(t, 3)
		service.await(t, addresses, bothHealthy)
		both.awaitGone(t)
		testbed.Must(t, bothInB.is(t, "{.data.k}", gone))
	})

	t.Run("a taint drains a member", func(t *testing.T) {
		cluster := at(f.hub, member.Cluster, "", "b")
		cluster.patch(t, `{"spec":{"taints":[{"key":"drain","effect":"NoExecute"}]}}`)
		a.run(t, 6)
		b.awaitGone(t)
		cluster.patch(t, `{"spec":{"taints":null}}`)
		b.run(t, 3)
		a.run(t, 3)
	})

	t.Run("an object that a member makes just after flyball has looked is not overwritten", func(t *testing.T) {
		f.b.Apply(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: raced}, type: Opaque, data: {k: b3du}}")
		var looked atomic.Bool
		f.b.traffic.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if r.Verb == "get" && r.Name == "raced" && !looked.Swap(true) {
				return testbed.Answer(http.StatusNotFound, 0), nil
			}
			return send()
		})
		f.hub.Apply(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: raced, "+optIn+"}, data: {k: aHVi}}")
		f.hub.AwaitEvent(t, ns, "raced", "Conflict", "b has an object of its own")
		testbed.Must(t, cmp.Or(at(f.b.Bed, kind.Secret, ns, "raced").is(t, "{.data.k}", "b3du"), testbed.Equal("attempts, before and after the look", f.b.traffic.Count("patch", "secrets", ns), 2)))
		at(f.hub, kind.Secret, ns, "raced").delete(t)
	})

	t.Run("a hung member delays nothing for the other", func(t *testing.T) {
		// The member passes its probes, so that nothing but the limit on its syncs protects the other.
		hung, held := make(chan struct{}), atomic.Int64{}
		release := sync.OnceFunc(func() { close(hung) })
		defer release()
		f.b.traffic.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if r.Namespace == ns {
				held.Add(1)
				<-hung
			}
			return send()
		})
		const n = 30
		for i := range n {
			f.hub.Apply(t, ns, configMap(fmt.Sprint("many-", i), ""))
		}
		hub.patch(t, `{"spec":{"minReadySeconds":5}}`)
		awaitAll := func(m *memberBed) {
			testbed.Eventually(t, func() error {
				list, err := m.Client.CoreV1().ConfigMaps(ns).List(t.Context(), metav1.ListOptions{})
				return cmp.Or(err, testbed.Equal("copies in "+m.name, len(list.Items), n))
			})
		}
		awaitAll(f.a)
		a.await(t, "{.spec.minReadySeconds}", "5")
		a.setStatus(t, `{"readyReplicas":1,"availableReplicas":1}`)
		hub.await(t, "{.status.availableReplicas}", "4")
		testbed.Must(t, testbed.Equal("requests that the hung member holds", held.Load(), 8))
		release()
		awaitAll(f.b)
	})

	t.Run("a restart writes nothing", func(t *testing.T) {
		b.await(t, "{.spec.minReadySeconds}", "5")
		f.awaitQuiet(t, ns)
		f.flyball.Stop()
		before := f.writes(ns) - len(f.flyball.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Namespace == ns && r.Resource != "namespaces" }))
		f.start(t)
		a.setStatus(t, `{"readyReplicas":2,"availableReplicas":2}`)
		hub.await(t, "{.status.availableReplicas}", "5")
		f.awaitQuiet(t, ns)
		testbed.Must(t, testbed.Equal("writes, but for that one status", f.writes(ns)-before, 1))
	})
}

var serviceOptedIn = service("web", optIn, "{port: 80}")

var bindings = kind.Define[admissionv1.ValidatingAdmissionPolicyBinding]("validatingadmissionpolicybindings", kind.ClusterScoped, kind.Protobuf)

func TestDowntime(t *testing.T) {
	f := federate(t, config.FederationSettings{})
	ns := f.namespace(t)
	f.hub.Apply(t, ns, configMap("orphaned", "")+"---\n"+configMap("out", ""))
	orphaned, orphanedInA, _ := f.everywhere(kind.ConfigMap, ns, "orphaned")
	out, outInA, _ := f.everywhere(kind.ConfigMap, ns, "out")
	orphaned.await(t, members, "a: in place; b: in place")
	out.await(t, members, "a: in place; b: in place")
	at(f.hub, bindings, "", "flyball-federation-orphan").awaitCopy(t)
	f.flyball.Stop()

	t.Run("killed after each write, it strands nothing", func(t *testing.T) {
		slice := testbed.SliceOf(f.controllers(t, "federation-propagation-controller")...)
		credentials := f.hub.Grant(t, slice.Needs())
		// live runs a process whose first write takes effect unanswered, and is its last.
		live := func() {
			var writes, done atomic.Int64
			die := func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
				if r.Namespace != ns || r.Name != "web" || !r.IsWrite() {
					return send()
				}
				if writes.Add(1) == 1 {
					defer done.Add(1)
					if response, err := send(); err == nil {
						response.Body.Close()
					}
				}
				return testbed.Answer(http.StatusServiceUnavailable, 0), nil
			}
			p := testbed.NewProcess(t)
			for _, traffic := range []*testbed.Traffic{p.Traffic, f.a.traffic, f.b.traffic} {
				traffic.Disturb(die)
				defer traffic.Disturb(nil)
			}
			f.hub.Start(t, p, loop.Options{Slice: slice, REST: credentials})
			p.Await(t, health.Active)
			testbed.Eventually(t, func() error { return testbed.Equal("writes", done.Load(), 1) })
			p.Stop()
		}
		hub, a, b := f.everywhere(kind.Deployment, ns, "web")
		copies := func() int { return strings.Count(a.read(t, replicas)+b.read(t, replicas), "1") }
		f.hub.Apply(t, ns, deployment("web", 2, ""))
		for lives := 0; copies() < 2; lives++ {
			live()
			if lives > 5 || copies() > 0 && hub.read(t, "{.metadata.finalizers}") == "" {
				t.Fatalf("after %d lives there are %d copies and the finalizers %q", lives, copies(), hub.read(t, "{.metadata.finalizers}"))
			}
		}
		hub.delete(t)
		for lives := 0; hub.read(t, replicas) != gone; lives++ {
			if live(); lives > 5 {
				t.Fatal("the deletion does not end")
			}
		}
		testbed.Must(t, testbed.Equal("stranded copies", copies(), 0))
	})

	t.Run("orphaning and opting out are honoured afterwards", func(t *testing.T) {
		orphaned.delete(t, metav1.DeletePropagationOrphan)
		asCollector := []byte(`{"metadata":{"finalizers":["federation.kubernetes.io/delete-from-underlying-clusters"]}}`)
		testbed.Eventually(t, func() error {
			_, err := f.hub.Client.CoreV1().ConfigMaps(ns).Patch(t.Context(), "orphaned", types.MergePatchType, asCollector, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			return testbed.Equal("a collector is kept from taking orphan", err != nil && strings.Contains(err.Error(), "flyball-federation-orphan"), true)
		})
		out.patch(t, `{"metadata":{"labels":{"flyball.io/federate":null}}}`)
		f.start(t)
		orphaned.await(t, "{.metadata.finalizers[*]}", "orphan")
		out.await(t, "{.metadata.finalizers}{.metadata.labels}{.metadata.annotations}", "")
		testbed.Must(t, cmp.Or(orphanedInA.is(t, "{.data.k}", "hub"), outInA.is(t, "{.data.k}", gone)))
	})
}
