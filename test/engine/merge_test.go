package engine

import (
	"context"
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestMergeKeepsWhatOthersHaveJustAdded(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	templates := bed.Client.CoreV1().PodTemplates(ns)
	const (
		ourFinalizer, theirFinalizer = `{"metadata":{"finalizers":["a.test/ours"]}}`, `{"metadata":{"finalizers":["a.test/theirs"]}}`
		ourLabel, theirLabel         = `{"metadata":{"labels":{"ours":"1"}}}`, `{"metadata":{"labels":{"theirs":"1"}}}`
		theirToleration              = `{"template":{"spec":{"tolerations":[{"key":"theirs"}]}}}`
	)
	owner := func(name string) string {
		return `{"metadata":{"ownerReferences":[{"apiVersion":"a.test/v1","kind":"Owner","name":"` + name + `","uid":"` + name + `"}]}}`
	}
	spec := func(obj kind.Object) *corev1.PodSpec { return &obj.(*corev1.PodTemplate).Template.Spec }
	cases := []struct {
		name string
		// before and meanwhile are patches. The controller reads the object between them.
		before, meanwhile string
		// metadataOnly has the change sent as a JSON merge patch, as for a custom resource.
		metadataOnly bool
		change       func(kind.Object)
		// want patches the first object into the result. Empty means a conflict.
		want string
	}{
		{name: "last-finalizer", before: ourFinalizer, meanwhile: theirFinalizer, change: func(o kind.Object) { o.SetFinalizers(nil) }, want: theirFinalizer},
		{name: "last-label", before: ourLabel, meanwhile: theirLabel, change: func(o kind.Object) { o.SetLabels(nil) }, want: theirLabel},
		{name: "last-label-untyped", before: ourLabel, meanwhile: theirLabel, metadataOnly: true, change: func(o kind.Object) { o.SetLabels(nil) }, want: theirLabel},
		{
			name: "last-annotation", before: `{"metadata":{"annotations":{"ours":"1"}}}`, meanwhile: `{"metadata":{"annotations":{"theirs":"1"}}}`,
			change: func(o kind.Object) { o.SetAnnotations(nil) }, want: `{"metadata":{"annotations":{"theirs":"1"}}}`,
		},
		{name: "last-owner", before: owner("ours"), meanwhile: owner("theirs"), change: func(o kind.Object) { o.SetOwnerReferences(nil) }, want: owner("theirs")},
		{
			name: "item-of-a-keyed-list", before: `{}`, meanwhile: theirLabel, change: func(o kind.Object) { spec(o).ImagePullSecrets = []corev1.LocalObjectReference{{Name: "ours"}} },
			want: `{"metadata":{"labels":{"theirs":"1"}},"template":{"spec":{"imagePullSecrets":[{"name":"ours"}]}}}`,
		},
		{name: "last-finalizer-untyped", before: ourFinalizer, meanwhile: theirFinalizer, metadataOnly: true, change: func(o kind.Object) { o.SetFinalizers(nil) }},
		{name: "first-finalizer-untyped", before: `{}`, meanwhile: theirFinalizer, metadataOnly: true, change: func(o kind.Object) { o.SetFinalizers([]string{"a.test/ours"}) }},
		{name: "list-without-keys", before: `{}`, meanwhile: theirToleration, change: func(o kind.Object) { spec(o).Tolerations = []corev1.Toleration{{Key: "ours"}} }},
		{
			name: "last-item-of-another-map", before: `{"template":{"spec":{"nodeSelector":{"ours":"1"}}}}`, meanwhile: `{"template":{"spec":{"nodeSelector":{"theirs":"1"}}}}`,
			change: func(o kind.Object) { spec(o).NodeSelector = nil },
		},
		{
			name: "list-without-keys-in-a-keyed-item", before: `{"template":{"spec":{"initContainers":[{"name":"i","image":"i"}]}}}`,
			meanwhile: `{"template":{"spec":{"initContainers":[{"name":"i","args":["theirs"]}]}}}`,
			change:    func(o kind.Object) { spec(o).InitContainers[0].Args = []string{"ours"} },
		},
	}
	patch := func(name, text string) *corev1.PodTemplate {
		patched, err := templates.Patch(t.Context(), name, types.StrategicMergePatchType, []byte(text), metav1.PatchOptions{})
		testbed.Must(t, err)
		return patched
	}
	content := func(template *corev1.PodTemplate) string {
		text, err := json.Marshal([]any{template.Labels, template.Annotations, template.Finalizers, template.OwnerReferences, template.Template})
		testbed.Must(t, err)
		return string(text)
	}

	read, want := map[string]*corev1.PodTemplate{}, map[string]*corev1.PodTemplate{}
	for _, c := range cases {
		createTemplate(t, bed, ns, c.name)
		read[c.name] = patch(c.name, c.before)
		want[c.name] = patch(c.name, c.meanwhile)
		if c.want != "" {
			want[c.name] = patch(createTemplate(t, bed, ns, c.name+"-wanted").Name, c.want)
		}
	}
	inSync(t, bed, func(ctx context.Context, env *loop.Env) {
		for _, c := range cases {
			var err error
			if c.metadataOnly {
				_, err = client.For(env.Client, podTemplate.Metadata()).Merge(ctx, &metav1.PartialObjectMetadata{ObjectMeta: read[c.name].ObjectMeta}, c.change)
			} else {
				_, err = client.For(env.Client, podTemplate).Merge(ctx, read[c.name], func(template *corev1.PodTemplate) { c.change(template) })
			}
			if c.want != "" && err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
			if c.want == "" && !apierrors.IsConflict(err) {
				t.Errorf("%s: got %v, want a conflict", c.name, err)
			}
		}
	}, []loop.Watch{loop.Reads(podTemplate)}, rbac.May(podTemplate, rbac.Patch, rbac.Delete)) // Changing owners takes the right to delete.
	for _, c := range cases {
		got, err := templates.Get(t.Context(), c.name, metav1.GetOptions{})
		testbed.Must(t, err)
		if err := testbed.Equal(c.name, content(got), content(want[c.name])); err != nil {
			t.Error(err)
		}
	}
}
