package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/jsonpath"

	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Discover returns what the cluster serves now.
func (b *Bed) Discover(t testing.TB) *discovery.Snapshot {
	t.Helper()
	conn, err := wire.Dial(b.REST)
	Must(t, err)
	tracker, err := discovery.New(conn)
	Must(t, err)
	s, err := tracker.Refresh(t.Context())
	Must(t, err)
	b.served.Store(s)
	return s
}

// Apply applies the YAML documents server-side, waiting for their kinds to be served, and returns the
// results. Namespaced objects that name no namespace go into the given one.
func (b *Bed) Apply(t testing.TB, namespace, documents string) []*unstructured.Unstructured {
	t.Helper()
	var applied []*unstructured.Unstructured
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(documents), 4096); ; {
		obj := &unstructured.Unstructured{}
		err := decoder.Decode(&obj.Object)
		if errors.Is(err, io.EOF) {
			return applied
		}
		Must(t, err)
		if obj.Object != nil {
			applied = append(applied, b.ApplyObject(t, namespace, obj))
		}
	}
}

// ApplyObject is Apply for one object, which must carry its apiVersion and kind.
func (b *Bed) ApplyObject(t testing.TB, namespace string, obj kind.Object) *unstructured.Unstructured {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	Must(t, err)
	gvk := obj.GetObjectKind().GroupVersionKind()
	var api discovery.API
	Eventually(t, func() error {
		var ok bool
		if s := b.served.Load(); s != nil {
			if api, ok = s.Kind(gvk.GroupKind()); ok {
				return nil
			}
		}
		b.Discover(t)
		return fmt.Errorf("%s is not served", gvk)
	})
	if namespace = cmp.Or(obj.GetNamespace(), namespace); !api.Namespaced {
		namespace = ""
	}
	applied, err := b.Dynamic.Resource(api.At(gvk.Version).GroupVersionResource).Namespace(namespace).
		Apply(t.Context(), obj.GetName(), &unstructured.Unstructured{Object: content}, metav1.ApplyOptions{FieldManager: "test", Force: true})
	Must(t, err)
	return applied
}

// Template returns a pod template with the label app. Annotations are given as key, value, key, value.
func Template(app string, annotations ...string) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/app:1"}}},
	}
	for i := 0; i+1 < len(annotations); i += 2 {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, annotations[i], annotations[i+1])
	}
	return template
}

// Selector returns the selector for Template(app).
func Selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// Pods returns the namespace's pods, terminating ones included.
func (b *Bed) Pods(t testing.TB, namespace string) []corev1.Pod {
	t.Helper()
	list, err := b.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	Must(t, err)
	return list.Items
}

// AwaitEvent waits for an Event on the named object with the reason and a message that contains the text.
func (b *Bed) AwaitEvent(t testing.TB, namespace, object, reason, text string) {
	t.Helper()
	Eventually(t, func() error {
		events, err := b.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		if err != nil {
			return err
		}
		var seen []string
		for _, e := range events.Items {
			if e.Reason == reason && strings.Contains(e.Message, text) {
				return nil
			}
			seen = append(seen, e.Reason+": "+e.Message)
		}
		return fmt.Errorf("%s has no %s Event with %q; it has %q", object, reason, text, seen)
	})
}

// Fill evaluates a JSONPath template on the object, as kubectl does. A missing field gives no text.
func Fill(template string, obj *unstructured.Unstructured) (string, error) {
	path := jsonpath.New(obj.GetName()).AllowMissingKeys(true)
	if err := path.Parse(template); err != nil {
		return "", err
	}
	var out strings.Builder
	err := path.Execute(&out, obj.Object)
	return out.String(), err
}
