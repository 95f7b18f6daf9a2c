package apps

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestKitWithClientGo(t *testing.T) {
	bed := testbed.Shared(t)

	scenario(t, bed, "creates, releases, adopts and deletes", func(t *testing.T, s space) {
		ctx, ownerKind := t.Context(), corev1.SchemeGroupVersion.WithKind("ConfigMap")
		owners, pods, events := kit.NewTyped(s.Client.CoreV1().ConfigMaps), kit.NewTyped(s.Client.CoreV1().Pods), record.NewFakeRecorder(9)
		owner, err := owners.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "web"}})
		testbed.Must(t, err)
		control, template := kit.PodControl(pods, events), testbed.Template("web")
		template.Spec.SchedulerName = "none" // So that nothing else changes the pod.
		pod, err := control.Create(ctx, owner, kit.NewPod(&template, owner, ownerKind))
		testbed.Must(t, err)
		testbed.Must(t, testbed.Equal("event", <-events.Events, "Normal SuccessfulCreate Created pod: "+pod.Name))

		claim := func(matches bool) (string, error) {
			adopter := kit.Adopter[*corev1.Pod]{
				Owner: owner, OwnerKind: ownerKind, Patcher: pods, Recheck: kit.Recheck(owner, owners.Get), Finalizers: []string{"example.com/held"},
				Matches: func(*corev1.Pod) bool { return matches },
			}
			owned, err := adopter.Claim(ctx, []*corev1.Pod{&s.Pods(t, s.ns)[0]})
			stored := s.Pods(t, s.ns)[0]
			return fmt.Sprint(len(owned), len(stored.OwnerReferences), len(stored.Finalizers)), err
		}
		for _, matches := range []bool{false, true, false} {
			got, err := claim(matches)
			testbed.Must(t, cmp.Or(err, testbed.Equal("owned, owners, finalizers", got, map[bool]string{false: "0 0 0", true: "1 1 1"}[matches])))
		}
		testbed.Must(t, owners.Delete(ctx, owner))
		if got, err := claim(true); !errors.Is(err, kit.ErrOwnerGone) || got != "0 0 0" {
			t.Errorf("a deleted owner's claim gave %s, %v", got, err)
		}

		earlier := pod.DeepCopy()
		earlier.UID = "another"
		testbed.Must(t, testbed.Equal("conflict", apierrors.IsConflict(control.Delete(ctx, owner, earlier)), true))
		testbed.Must(t, cmp.Or(control.Delete(ctx, owner, pod), control.Delete(ctx, owner, pod), testbed.Equal("events", len(events.Events), 1)))
	})

	scenario(t, bed, "taints that are added at once all stay", func(t *testing.T, s space) {
		s.Apply(t, "", "apiVersion: v1\nkind: Node\nmetadata: {name: "+s.ns+"}")
		nodes := s.Client.CoreV1().Nodes()
		taint := func(i int) corev1.Taint {
			return corev1.Taint{Key: strconv.Itoa(i), Effect: corev1.TaintEffectNoSchedule}
		}
		get := func() *corev1.Node {
			node, err := nodes.Get(t.Context(), s.ns, metav1.GetOptions{})
			testbed.Must(t, err)
			return node
		}
		initial := len(get().Spec.Taints)
		_, err := kit.Each(3, func(i int) error { return kit.AddTaints(t.Context(), nodes, s.ns, taint(i), taint(0)) })
		testbed.Must(t, cmp.Or(err, testbed.Equal("taints", len(get().Spec.Taints), initial+3)))
		testbed.Must(t, kit.RemoveTaints(t.Context(), nodes, s.ns, taint(1), taint(7)))
		testbed.Must(t, cmp.Or(testbed.Equal("taints", len(get().Spec.Taints), initial+2), nodes.Delete(t.Context(), s.ns, metav1.DeleteOptions{})))
	})
}
