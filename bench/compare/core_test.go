//go:build extended

package compare

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/bench/results"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	nodes        = flag.Int("nodes", 10, "simulated nodes")
	perNamespace = flag.Int("per-namespace", 10, "Deployments or ReplicaSets in a namespace")
	pods         = corev1.SchemeGroupVersion.WithResource("pods")
)

func core(t *testing.T) []contender {
	tuned := []string{"--kube-api-qps=5000", "--kube-api-burst=5000", "--concurrent-gc-syncs=50"}
	for _, loop := range []string{"deployment", "replicaset", "endpoint", "service-endpoint", "namespace", "serviceaccount-token", "resource-quota"} {
		tuned = append(tuned, "--concurrent-"+loop+"-syncs=20")
	}
	const agent = "kube-controller-manager/"
	port := testbed.FreePort(t)
	return []contender{
		{results.Flyball, ours, testbed.Flyball.With("--secure-port="+port, "--authorization-always-allow-paths=/debug/pprof/*"), "https://127.0.0.1:" + port},
		{results.Tuned, agent, testbed.Stock.With(tuned...), ""},
		{results.Defaults, agent, testbed.Stock, ""},
	}
}

func newPlane(t *testing.T, nodes int) *testbed.Bed {
	return testbed.Private(t, "--audit", fmt.Sprint("--nodes=", nodes))
}

// startIdle starts the contender, and waits until its start-up is over.
func startIdle(t *testing.T, bed *testbed.Bed, c contender) *testbed.Running {
	process := c.program.Start(t, bed)
	start := newMeter(t, process, contender{agent: c.agent}, bed)
	process.AwaitWork(t, bed)
	start.awaitQuiet()
	return process
}

// TestRollout takes Deployments with Services through their life.
func TestRollout(t *testing.T) {
	contest(t, shaped("rollout"), core(t), func(t *testing.T, c contender) results.Figures {
		bed, n := newPlane(t, *nodes), sized(100)
		process, client, ctx := startIdle(t, bed, c), user(t, bed), t.Context()
		spaces := max(1, n / *perNamespace)
		in, watches := namespaces(t, bed, spaces), informers.NewSharedInformerFactory(client, 0)
		deployments, endpoints := follow(t, watches.Apps().V1().Deployments().Informer()), follow(t, watches.Discovery().V1().EndpointSlices().Informer())
		podCount, allSpaces := population(t, bed, pods, ""), population(t, bed, corev1.SchemeGroupVersion.WithResource("namespaces"), "")
		setCount, otherSpaces := population(t, bed, appsv1.SchemeGroupVersion.WithResource("replicasets"), ""), allSpaces()-spaces
		settle := func(generation int64) {
			await(t, "Deployments rolled out", n, matching(deployments, rolledOut(generation)))
			await(t, "pods", n*replicas, podCount)
			await(t, "Services with all their pods", n, matching(endpoints, func(s *discoveryv1.EndpointSlice) bool {
				return len(s.Endpoints) == replicas && !slices.ContainsFunc(s.Endpoints, func(e discoveryv1.Endpoint) bool { return !ptr.Deref(e.Conditions.Ready, true) })
			}))
		}

		m := newMeter(t, process, c, bed)
		each(t, n, func(i int) error {
			_, noService := client.CoreV1().Services(in(i)).Create(ctx, service(name(i)), metav1.CreateOptions{})
			_, noDeployment := client.AppsV1().Deployments(in(i)).Create(ctx, deployment(name(i)), metav1.CreateOptions{})
			return errors.Join(noService, noDeployment)
		})
		settle(1)
		m.lap("create")
		each(t, n, func(i int) error {
			const newImage = `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"example.com/storefront/main:4.13.0"}]`
			_, err := client.AppsV1().Deployments(in(i)).Patch(ctx, name(i), types.JSONPatchType, []byte(newImage), metav1.PatchOptions{})
			return err
		})
		settle(2)
		m.lap("roll")
		each(t, n, func(i int) error {
			return client.AppsV1().Deployments(in(i)).Delete(ctx, name(i), metav1.DeleteOptions{})
		})
		await(t, "ReplicaSets and pods left", 0, func() int { return setCount() + podCount() })
		m.lap("delete")
		each(t, spaces, func(i int) error { return client.CoreV1().Namespaces().Delete(ctx, in(i), metav1.DeleteOptions{}) })
		await(t, "namespaces", otherSpaces, allSpaces)
		m.lap("delete namespaces")
		return m.finish()
	})
}

// TestFairness times one rollout while another namespace asks for 300.
func TestFairness(t *testing.T) {
	contest(t, shaped("fairness"), core(t), func(t *testing.T, c contender) results.Figures {
		bed := newPlane(t, *nodes)
		startIdle(t, bed, c)
		client, busy, quiet := user(t, bed), bed.Namespace(t), bed.Namespace(t)
		rollOut := oneRollout(t, bed, quiet)
		each(t, sized(300), func(i int) error {
			_, err := client.AppsV1().Deployments(busy).Create(t.Context(), deployment(name(i)), metav1.CreateOptions{})
			return err
		})
		start := time.Now()
		rollOut()
		return results.Figures{seconds: time.Since(start).Seconds()}
	})
}

// oneRollout returns a function that makes a Deployment in an empty namespace, and waits for its pods.
func oneRollout(t *testing.T, bed *testbed.Bed, namespace string) func() {
	client := user(t, bed)
	deployments := follow(t, informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace)).Apps().V1().Deployments().Informer())
	return func() {
		_, err := client.AppsV1().Deployments(namespace).Create(t.Context(), deployment("web"), metav1.CreateOptions{})
		testbed.Must(t, err)
		await(t, "Deployments rolled out", 1, matching(deployments, rolledOut(1)))
	}
}

// shaped names a work after the flags that change it.
func shaped(work string) string {
	flag.Visit(func(f *flag.Flag) {
		if slices.Contains([]string{"lean", "size", "nodes", "per-namespace"}, f.Name) {
			work += fmt.Sprintf(" -%s=%s", f.Name, f.Value)
		}
	})
	return work
}
