package parity

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flyball-io/flyball/internal/testbed"
)

//go:embed fixtures.yaml
var fixturesFile string

// simulation begins the pod annotations that steer the sandbox's nodes.
const simulation = "sandbox.flyball.io/"

// cluster is a sandbox, named after the program that serves it.
type cluster struct {
	name string
	*mirror
}

// side is one scenario on one cluster.
type side struct {
	*cluster
	namespace string
	// rules leave of a form what must be the same on every side.
	rules rules
}

func (s side) open(t *testing.T, nodes bool) {
	s.mirror.open(s.namespace, nodes)
	if nodes {
		s.restoreNodesAfter(t)
	}
	_, err := s.bed.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, metav1.CreateOptions{})
	testbed.Must(t, err)
	s.choose(t, step{text: "the namespace's account", target: target{count: anyCount, kind: "ServiceAccount", name: "default"}})
}

// restoreNodesAfter keeps a scenario that fails half-way from leaving its labels and taints to the others.
func (s side) restoreNodesAfter(t *testing.T) {
	nodes := s.bed.Client.CoreV1().Nodes()
	saved, err := nodes.List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, err)
	t.Cleanup(func() {
		for _, node := range saved.Items {
			node.ResourceVersion = ""
			_, err := nodes.Update(context.Background(), &node, metav1.UpdateOptions{})
			testbed.Must(t, err)
		}
	})
}

func (s side) state() state { return newState(s.forms(s.namespace, ""), s.rules) }

func (s side) play(t *testing.T, st step) {
	t.Helper()
	var err error
	switch st.verb {
	case "await":
		s.choose(t, st)
	case "create":
		err = s.create(t, st)
	default:
		for _, f := range s.choose(t, st) {
			if err == nil {
				err = s.change(t, st, f.object)
			}
		}
	}
	if err != nil {
		t.Fatalf("%s, %s: %v", s.name, st, err)
	}
}

// choose waits until the step's target is met, and returns the objects. Where it takes some of several, it goes
// by their normal forms, so that every side takes objects that are alike.
func (s side) choose(t *testing.T, st step) (chosen []form) {
	t.Helper()
	want := st.target
	want.name = s.expand(t, want.name)
	if want.kind != "History" {
		s.api(t, want.kind)
	}
	testbed.Eventually(t, func() error {
		all := s.forms(s.namespace, want.kind)
		chosen = slices.DeleteFunc(slices.Clone(all), func(f form) bool { return !want.matches(f) })
		if exact := st.verb == "await" && want.count != anyCount; exact && len(chosen) == want.count || !exact && len(chosen) >= max(want.count, 1) {
			return nil
		}
		return fmt.Errorf("%s, %s: %d match; there are:\n%s", s.name, st, len(chosen), summary(all, st.text))
	})
	if want.count != anyCount {
		slices.SortFunc(chosen, func(a, b form) int { return slices.Compare(a.lines(s.rules), b.lines(s.rules)) })
		chosen = chosen[:want.count]
	}
	return chosen
}

// summary shows of each form its status and the fields that the step mentions.
func summary(forms []form, step string) string {
	var lines []string
	for _, f := range forms {
		line := "  " + f.kind + " " + f.name
		for _, field := range sorted(f.fields) {
			if path, _, _ := strings.Cut(field, ": "); strings.Contains(step, " "+path) || f.kind != "Pod" && strings.HasPrefix(path, "status.") && !strings.HasSuffix(field, "<time>") {
				line += "; " + field
			}
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}

// expand replaces ${ns} and ${uid KIND/NAME}.
func (s side) expand(t *testing.T, text string) string {
	return os.Expand(text, func(variable string) string {
		if object, ok := strings.CutPrefix(variable, "uid "); ok {
			kind, name, _ := strings.Cut(object, "/")
			return string(s.choose(t, step{text: variable, target: target{count: 1, kind: kind, name: name}})[0].object.GetUID())
		}
		if variable == "ns" {
			return s.namespace
		}
		if braced := "${" + variable + "}"; strings.Contains(text, braced) {
			return braced // A graph's expression.
		}
		return "$" + variable
	})
}

func (s side) resource(t *testing.T, kind string) (dynamic.ResourceInterface, schema.GroupVersionKind) {
	api := s.api(t, kind)
	gvk := api.GroupVersion().WithKind(kind)
	if api.Namespaced {
		return s.bed.Dynamic.Resource(api.GroupVersionResource).Namespace(s.namespace), gvk
	}
	return s.bed.Dynamic.Resource(api.GroupVersionResource), gvk
}

func (s side) create(t *testing.T, st step) error {
	client, gvk := s.resource(t, st.target.kind)
	name := s.expand(t, st.target.name)
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(s.expand(t, st.body)), &obj.Object); err != nil {
		return err
	}
	var fixtures map[string]any
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(fixturesFile, "${name}", name)), &fixtures); err != nil {
		return err
	}
	if fixture, ok := fixtures[gvk.Kind].(map[string]any); ok {
		typed, err := scheme.Scheme.New(gvk)
		if err != nil {
			return err
		}
		if obj.Object, err = strategicpatch.StrategicMergeMapPatch(fixture, obj.Object, typed); err != nil {
			return err
		}
	}
	obj.SetGroupVersionKind(gvk)
	obj.SetName(name)
	created, err := client.Create(t.Context(), obj, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if err == nil {
		s.await(t, s.namespace, created, true)
	}
	return err
}

func (s side) change(t *testing.T, st step, obj *unstructured.Unstructured) error {
	body := []byte(s.expand(t, st.body))
	switch st.verb {
	case "evict":
		if err := s.bed.Client.PolicyV1().Evictions(s.namespace).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: obj.GetName()}}); err != nil {
			return err
		}
	case "delete":
		var options metav1.DeleteOptions
		if err := yaml.UnmarshalStrict(body, &options); err != nil {
			return err
		}
		client, _ := s.resource(t, obj.GetKind())
		if err := client.Delete(t.Context(), obj.GetName(), options); err != nil {
			return err
		}
	default:
		return s.patch(t, st.verb, obj, body)
	}
	s.await(t, s.namespace, obj, obj.GetDeletionTimestamp() != nil)
	return nil
}

func (s side) patch(t *testing.T, verb string, obj *unstructured.Unstructured, body []byte) error {
	var patch map[string]any
	if err := yaml.Unmarshal(body, &patch); err != nil {
		return err
	}
	var subresource []string
	switch verb {
	case "status":
		patch, subresource = map[string]any{"status": patch}, []string{"status"}
	case "mark":
		annotations := map[string]any{}
		for key, value := range patch {
			annotations[simulation+key] = value
		}
		patch = map[string]any{"metadata": map[string]any{"annotations": annotations}}
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	client, gvk := s.resource(t, obj.GetKind())
	format := types.MergePatchType
	if scheme.Scheme.Recognizes(gvk) {
		format = types.StrategicMergePatchType
	}
	patched, err := client.Patch(t.Context(), obj.GetName(), format, data, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, subresource...)
	if err == nil {
		s.await(t, s.namespace, patched, true)
	}
	return err
}
