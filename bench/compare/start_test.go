//go:build extended

package compare

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/flyball-io/flyball/bench/results"
	"github.com/flyball-io/flyball/test/testbed"
)

// TestStart starts each contender on a large, settled cluster. They share it, since a start leaves it as it was.
func TestStart(t *testing.T) {
	// A simulated node holds 5,000 pods, and the first rollout needs room too.
	hosts := max(*nodes, sized(3))
	bed := newPlane(t, hosts)
	populate(t, bed, sized(1000), hosts)
	contest(t, shaped("start"), core(t), func(t *testing.T, c contender) results.Figures {
		// No contender waits for its predecessor's Lease.
		testbed.Must(t, bed.Client.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(t.Context(), metav1.DeleteOptions{},
			metav1.ListOptions{FieldSelector: "metadata.name=kube-controller-manager"}))
		rollOut := oneRollout(t, bed, bed.Namespace(t))
		m := newMeter(t, c.program.Start(t, bed), c, bed)
		rollOut()
		m.lap("first rollout")
		// Memory peaks once every controller has looked at every object.
		time.Sleep(10 * time.Second)
		figures := m.finish()
		delete(figures, seconds)
		return figures
	})
}

// populate makes n ReplicaSets with running pods, and as many Secrets and ConfigMaps of 16 KB.
func populate(t *testing.T, bed *testbed.Bed, n, hosts int) {
	client, ctx, in := user(t, bed), t.Context(), namespaces(t, bed, max(1, n / *perNamespace))
	maker := testbed.Flyball.With(testbed.LongLease...).Start(t, bed)
	each(t, n, func(i int) error {
		set := &appsv1.ReplicaSet{
			ObjectMeta: meta(name(i)),
			Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(replicas)), Selector: testbed.Selector(name(i)), Template: template(name(i))},
		}
		// That spares the scheduler's requests.
		set.Spec.Template.Spec.NodeName = fmt.Sprint("node-", i%hosts+1)
		large := settings(name(i), 16<<10)
		_, noSet := client.AppsV1().ReplicaSets(in(i)).Create(ctx, set, metav1.CreateOptions{})
		_, noSettings := client.CoreV1().ConfigMaps(in(i)).Create(ctx, large, metav1.CreateOptions{})
		_, noSecret := client.CoreV1().Secrets(in(i)).Create(ctx, &corev1.Secret{ObjectMeta: large.ObjectMeta, StringData: large.Data}, metav1.CreateOptions{})
		return errors.Join(noSet, noSettings, noSecret)
	})
	sets := follow(t, informers.NewSharedInformerFactory(client, 0).Apps().V1().ReplicaSets().Informer())
	await(t, "ReplicaSets available", n, matching(sets, func(s *appsv1.ReplicaSet) bool { return s.Status.AvailableReplicas == replicas }))
	newMeter(t, maker, contender{agent: ours}, bed).awaitQuiet()
	maker.Stop()
}
