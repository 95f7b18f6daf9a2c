//go:build extended

package compare

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/flyball-io/flyball/bench/results"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// TestFederation times the copies of what a hub holds into three members, beside a plain client that creates them there.
// flyball's time includes its start. No controller runs in the members.
func TestFederation(t *testing.T) {
	port := testbed.FreePort(t)
	flyball := testbed.Program{Name: "flyball", Command: func(_ testing.TB, bed *testbed.Bed) []string {
		return []string{testbed.Root("bin", "flyball"), "federation-controller-manager", "--kubeconfig", bed.Kubeconfig, "--address=127.0.0.1", "--port=" + port, "--controllers=service-dns=false"}
	}}
	contest(t, shaped("federation"), []contender{{results.Flyball, ours, flyball, "http://127.0.0.1:" + port}, {name: results.Tuned}}, func(t *testing.T, c contender) results.Figures {
		hub, n := testbed.Private(t, "--audit", "--nodes=0", "--members=3"), sized(1000)
		members, spaces := []*testbed.Bed{hub.Member(t, 1), hub.Member(t, 2), hub.Member(t, 3)}, max(1, n / *perNamespace)
		var counts []func() int
		for _, m := range members {
			counts = append(counts,
				population(t, m, appsv1.SchemeGroupVersion.WithResource("deployments"), ofTheWork), population(t, m, corev1.SchemeGroupVersion.WithResource("configmaps"), ofTheWork))
		}
		awaitCopies := func() {
			for _, count := range counts {
				await(t, "copies", n, count)
			}
		}
		if c.name != results.Flyball {
			start := time.Now()
			fill(t, n, spaces, members...)
			awaitCopies()
			return results.Figures{seconds: time.Since(start).Seconds(), requests: float64(len(members) * (2*n + spaces))}
		}
		for _, crd := range member.CRDs() {
			hub.ApplyObject(t, "", crd)
		}
		hub.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all")
		for i, m := range members {
			join := testbed.Command(testbed.Root("bin", "flyball"), "join", fmt.Sprint("member-", i+1), "--kubeconfig", hub.Kubeconfig, "--member-kubeconfig", m.Kubeconfig)
			if out, err := join.CombinedOutput(); err != nil {
				t.Fatalf("join: %v: %s", err, out)
			}
		}
		fill(t, n, spaces, hub)
		m := newMeter(t, c.program.Start(t, hub), c, append(members, hub)...)
		awaitCopies()
		m.lap("copy")
		return m.finish()
	})
}

// fill creates namespaces, and n Deployments with a ConfigMap each, in every cluster.
func fill(t *testing.T, n, spaces int, clusters ...*testbed.Bed) {
	var clients []kubernetes.Interface
	for _, bed := range clusters {
		clients = append(clients, user(t, bed))
	}
	everywhere := func(n int, create func(context.Context, kubernetes.Interface, int) error) {
		each(t, n*len(clients), func(i int) error { return create(t.Context(), clients[i%len(clients)], i/len(clients)) })
	}
	in := func(i int) string { return fmt.Sprint("team-", i%spaces) }
	everywhere(spaces, func(ctx context.Context, client kubernetes.Interface, i int) error {
		_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta(in(i))}, metav1.CreateOptions{})
		return err
	})
	everywhere(n, func(ctx context.Context, client kubernetes.Interface, i int) error {
		_, noSettings := client.CoreV1().ConfigMaps(in(i)).Create(ctx, settings(name(i), 1<<10), metav1.CreateOptions{})
		_, noDeployment := client.AppsV1().Deployments(in(i)).Create(ctx, deployment(name(i)), metav1.CreateOptions{})
		return errors.Join(noSettings, noDeployment)
	})
}
