package metrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSample(t *testing.T) {
	const all, proxy = usageAnnotation, usageAnnotation + ".proxy"
	tests := []struct {
		name        string
		phase       corev1.PodPhase
		annotations map[string]string
		want        string
	}{
		{"each container and sidecar", corev1.PodRunning, map[string]string{all: "cpu=250m, memory = 64Mi"}, "proxy 250m 64Mi; main 250m 64Mi"},
		{"one container apart", corev1.PodRunning, map[string]string{all: "cpu=1", proxy: "memory=1Gi"}, "proxy 0 1Gi; main 1 0"},
		{"a container is not given", corev1.PodRunning, map[string]string{proxy: "cpu=1"}, ""},
		{"not running", corev1.PodPending, map[string]string{all: "cpu=1"}, ""},
		{"not a quantity", corev1.PodRunning, map[string]string{all: "cpu=lots"}, "error"},
		{"negative", corev1.PodRunning, map[string]string{all: "cpu=-1"}, "error"},
		{"unknown resource", corev1.PodRunning, map[string]string{all: "gpu=1"}, "error"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m, err := sample(&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Annotations: tt.annotations},
				Spec: corev1.PodSpec{
					InitContainers: []corev1.Container{{Name: "setup"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
					Containers:     []corev1.Container{{Name: "main"}},
				},
				Status: corev1.PodStatus{Phase: tt.phase},
			}, time.Now())
			var got []string
			if err != nil {
				got = []string{"error"}
			} else if m != nil {
				for _, c := range m.Containers {
					got = append(got, fmt.Sprint(c.Name, " ", c.Usage.Cpu(), " ", c.Usage.Memory()))
				}
			}
			if strings.Join(got, "; ") != tt.want {
				t.Errorf("got %q (%v), want %q", got, err, tt.want)
			}
		})
	}
}
