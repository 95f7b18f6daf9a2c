package shards

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

var notes = schema.GroupVersionResource{Group: "test.flyball.io", Version: "v1", Resource: "notes"}

// Probe is a change that a controller has to answer. Its rounds count from 1.
type Probe struct {
	Controller, Namespace string
	Ask                   func(ctx context.Context, round int) error
	// Answered returns nil once the round has been answered.
	Answered func(ctx context.Context, round int) error
}

// Namespaces names one namespace in each of so many ranges.
func Namespaces(prefix string, ranges int) (names []string) {
	for n := 0; len(names) < ranges; n++ {
		if name := prefix + strconv.Itoa(n); (claim.Range{Index: len(names), Of: ranges}).Contains(name) {
			names = append(names, name)
		}
	}
	return names
}

// Probes makes a namespace in each range, and returns a probe of each family in each, and one of the garbage collector.
func (f *Fleet) Probes(t testing.TB) (probes []Probe) {
	t.Helper()
	namespaces := Namespaces("probed-", f.shards)
	for _, ns := range namespaces {
		f.Apply(t, ns, `{apiVersion: v1, kind: Namespace, metadata: {name: `+ns+`, labels: {flyball.io/federate: "true"}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: test.flyball.io/v1, kind: Note, metadata: {name: note}, spec: {text: "0"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: copied, labels: {flyball.io/federate: "true"}}, data: {text: "0"}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "example.com/app:1"}]}}}}`)
		probes = append(probes, f.scaling(ns), Probe{
			Controller: "graph-instance", Namespace: ns,
			Ask: f.setText(notes, ns, "note", "spec"), Answered: hasText(f.Bed, ns, "note"),
		}, Probe{
			Controller: "federation-propagation-controller", Namespace: ns,
			Ask: f.setText(corev1.SchemeGroupVersion.WithResource("configmaps"), ns, "copied", "data"), Answered: hasText(f.member, ns, "copied"),
		})
	}
	return append(probes, f.collecting(namespaces[0]))
}

func (f *Fleet) setText(resource schema.GroupVersionResource, ns, name, field string) func(context.Context, int) error {
	return func(ctx context.Context, round int) error {
		_, err := f.Dynamic.Resource(resource).Namespace(ns).Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{%q:{"text":"%d"}}`, field, round), metav1.PatchOptions{})
		return err
	}
}

func hasText(bed *testbed.Bed, ns, name string) func(context.Context, int) error {
	return func(ctx context.Context, round int) error {
		cm, err := bed.Client.CoreV1().ConfigMaps(ns).Get(ctx, name, metav1.GetOptions{})
		return cmp.Or(err, testbed.Equal("text of "+ns+"/"+name, cm.Data["text"], strconv.Itoa(round)))
	}
}

func (f *Fleet) scaling(ns string) Probe {
	return Probe{
		Controller: "replicaset-controller", Namespace: ns,
		Ask: func(ctx context.Context, round int) error { return Scale(ctx, f.Bed, ns, round%2) },
		Answered: func(ctx context.Context, round int) error {
			pods, err := f.Client.CoreV1().Pods(ns).List(ctx, metav1.ListOptions{})
			active := kit.Filter(pods.Items, func(pod corev1.Pod) bool { return kit.PodActive(&pod) })
			return cmp.Or(err, testbed.Equal("pods in "+ns, len(active), round%2))
		},
	}
}

// Scale sets the replicas of the namespace's ReplicaSet "web".
func Scale(ctx context.Context, bed *testbed.Bed, ns string, replicas int) error {
	_, err := bed.Client.AppsV1().ReplicaSets(ns).Patch(ctx, "web", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
	return err
}

func (f *Fleet) collecting(ns string) Probe {
	api := f.Client.CoreV1().ConfigMaps(ns)
	return Probe{
		Controller: "garbage-collector-controller", Namespace: ns,
		Ask: func(ctx context.Context, _ int) error {
			owner := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}
			_, err := api.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "garbage", OwnerReferences: []metav1.OwnerReference{owner}}}, metav1.CreateOptions{})
			return err
		},
		Answered: func(ctx context.Context, _ int) error {
			_, err := api.Get(ctx, "garbage", metav1.GetOptions{})
			return testbed.Equal("the garbage is gone", apierrors.IsNotFound(err), true)
		},
	}
}

// Play asks every probe, and waits for the answers.
func Play(t testing.TB, probes []Probe, round int) {
	t.Helper()
	for _, p := range probes {
		testbed.Must(t, p.Ask(t.Context(), round))
	}
	for _, p := range probes {
		testbed.Eventually(t, func() error { return p.Answered(t.Context(), round) })
	}
}
