package metrics

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// usageAnnotation is what each of a pod's containers uses, as in "cpu=250m,memory=64Mi". With a dot and a
// container's name after it, it speaks for that container alone. It may be changed on a running pod.
const usageAnnotation = "sandbox.flyball.io/usage"

// sample returns what the pod uses now. It is nil unless the pod runs and every container's usage is given.
func sample(pod *corev1.Pod, now time.Time) (*v1beta1.PodMetrics, error) {
	if pod.Status.Phase != corev1.PodRunning {
		return nil, nil
	}
	m := &v1beta1.PodMetrics{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, CreationTimestamp: metav1.NewTime(now)},
		Timestamp:  metav1.NewTime(now), Window: metav1.Duration{Duration: time.Second},
	}
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, c := range append(sidecars, pod.Spec.Containers...) {
		text := cmp.Or(pod.Annotations[usageAnnotation+"."+c.Name], pod.Annotations[usageAnnotation])
		if text == "" {
			return nil, nil
		}
		usage, err := parseUsage(text)
		if err != nil {
			return nil, fmt.Errorf("pod %s/%s: annotation %s: %w", pod.Namespace, pod.Name, usageAnnotation, err)
		}
		m.Containers = append(m.Containers, v1beta1.ContainerMetrics{Name: c.Name, Usage: usage})
	}
	return m, nil
}

func parseUsage(text string) (corev1.ResourceList, error) {
	usage := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
	for term := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(term, "=")
		name := corev1.ResourceName(strings.TrimSpace(key))
		amount, err := resource.ParseQuantity(strings.TrimSpace(value))
		if _, known := usage[name]; !known || err != nil || amount.Sign() < 0 {
			return nil, fmt.Errorf("%q is not like cpu=250m or memory=64Mi", term)
		}
		usage[name] = amount
	}
	return usage, nil
}
