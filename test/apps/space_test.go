package apps

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/flyball-io/flyball/test/testbed"
)

// space is a namespace with one workload, which is named web.
type space struct {
	*testbed.Bed
	ns string
}

// scenario runs a parallel subtest in a namespace of its own.
func scenario(t *testing.T, bed *testbed.Bed, name string, run func(*testing.T, space)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		run(t, space{bed, bed.Namespace(t)})
	})
}

// create makes the workload, with further fields of its spec and annotations of its pods in YAML.
func (s space) create(t *testing.T, kind, spec string, annotations ...string) {
	t.Helper()
	s.Apply(t, s.ns, fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {name: web, labels: {app: web}}
spec: {
  selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}, annotations: {%s}}, spec: {containers: [{name: main, image: "example.com/app:1"}]}},
  %s }`, kind, strings.Join(annotations, ", "), spec))
}

// patch sends a strategic merge patch that is given in YAML.
func (s space) patch(t *testing.T, resource, name, patch string, subresource ...string) {
	t.Helper()
	version := appsv1.SchemeGroupVersion
	if !strings.HasSuffix(resource, "sets") && resource != "deployments" {
		version = corev1.SchemeGroupVersion
	}
	data, err := yaml.ToJSON([]byte("---\n" + patch))
	testbed.Must(t, err)
	_, err = s.Dynamic.Resource(version.WithResource(resource)).Namespace(s.ns).
		Patch(t.Context(), name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresource...)
	testbed.Must(t, err)
}

// edit changes fields of the workload's spec.
func (s space) edit(t *testing.T, resource, spec string) {
	t.Helper()
	s.patch(t, resource, "web", "{spec: {"+spec+"}}")
}

func image(version int) string {
	return fmt.Sprintf(`template: {spec: {containers: [{name: main, image: "example.com/app:%d"}]}}`, version)
}

// state is a template whose pods reach the given state in the sandbox.
func state(reached string) string {
	return `template: {metadata: {annotations: {sandbox.flyball.io/state: ` + reached + `}}}`
}

func (s space) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	if args[1] == "status" {
		args = append(args, "--timeout="+testbed.Patience.String())
	}
	return s.Kubectl(t, append(args, "--namespace", s.ns)...)
}

// quota makes a limit the namespace's only one. No quota controller runs, so it fills in the status too.
func (s space) quota(t *testing.T, name corev1.ResourceName, limit int64) {
	t.Helper()
	s.Apply(t, s.ns, fmt.Sprintf("apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: limit}\nspec: {hard: {%s: %d}}", name, limit))
	quotas := s.Client.CoreV1().ResourceQuotas(s.ns)
	testbed.Eventually(t, func() error {
		quota, err := quotas.Get(t.Context(), "limit", metav1.GetOptions{})
		if err != nil {
			return err
		}
		quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{name: resource.MustParse("0")}}
		_, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
		return err
	})
	if limit > 0 {
		return
	}
	// Admission reads quotas from a cache.
	testbed.Eventually(t, func() (err error) {
		template, dry := testbed.Template("probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		if probe := (metav1.ObjectMeta{Name: "probe"}); name == corev1.ResourcePods {
			_, err = s.Client.CoreV1().Pods(s.ns).Create(t.Context(), &corev1.Pod{ObjectMeta: probe, Spec: template.Spec}, dry)
		} else {
			rs := &appsv1.ReplicaSet{ObjectMeta: probe, Spec: appsv1.ReplicaSetSpec{Selector: testbed.Selector("probe"), Template: template}}
			_, err = s.Client.AppsV1().ReplicaSets(s.ns).Create(t.Context(), rs, dry)
		}
		return testbed.Equal("refused", err != nil && strings.Contains(err.Error(), "exceeded quota"), true)
	})
}

// describe returns a word for each pod, in the order of their names.
func (s space) describe(t *testing.T, word func(*corev1.Pod) string) []string {
	t.Helper()
	var words []string
	for _, pod := range s.Pods(t, s.ns) {
		words = append(words, word(&pod))
	}
	return words
}

func (s space) uids(t *testing.T) string {
	t.Helper()
	return strings.Join(s.describe(t, func(pod *corev1.Pod) string { return string(pod.UID) }), " ")
}

func imageVersion(pod *corev1.Pod) string {
	return strings.TrimPrefix(pod.Spec.Containers[0].Image, "example.com/app:")
}

// awaitImages waits for the pods to have these versions of the image, in ascending order.
func (s space) awaitImages(t *testing.T, want string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		versions := s.describe(t, imageVersion)
		slices.Sort(versions)
		return testbed.Equal("images", strings.Join(versions, " "), want)
	})
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("no %q in:\n%s", want, text)
	}
}
