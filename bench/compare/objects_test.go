//go:build extended

package compare

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/test/testbed"
)

const (
	replicas = 10
	// ofTheWork selects what a work has made.
	ofTheWork = "app"
)

var lean = flag.Bool("lean", false, "pods of one bare container, for sizes that the machine would not hold")

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{ofTheWork: name}}
}

// template is a pod of production size: two containers with probes and a dozen variables each.
func template(app string) corev1.PodTemplateSpec {
	if *lean {
		return testbed.Template(app)
	}
	pod := testbed.Template(app, "prometheus.io/scrape", "true", "prometheus.io/port", "9090")
	pod.Labels["app.kubernetes.io/part-of"], pod.Labels["app.kubernetes.io/version"] = "storefront", "4.12.7"
	pod.Spec.Containers = []corev1.Container{container("main", 8080), container("proxy", 9090)}
	return pod
}

func container(name string, port int32) corev1.Container {
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}}
	}
	amounts := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	c := corev1.Container{
		Name: name, Image: "example.com/storefront/" + name + ":4.12.7", Args: []string{"--config=/etc/storefront/config.yaml", "--log-format=json"},
		Ports:         []corev1.ContainerPort{{Name: name, ContainerPort: port}},
		LivenessProbe: probe("/livez"), ReadinessProbe: probe("/readyz"),
		Resources: corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
	}
	for i := range 12 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("STOREFRONT_SETTING_", i), Value: fmt.Sprintf("https://backend-%d.storefront.svc.cluster.local:8443", i)})
	}
	return c
}

func deployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: meta(name),
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: testbed.Selector(name), Template: template(name)},
	}
}

func service(name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: meta(name),
		Spec:       corev1.ServiceSpec{Selector: testbed.Selector(name).MatchLabels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromString("main")}}},
	}
}

func settings(name string, bytes int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: meta(name), Data: map[string]string{"config.yaml": strings.Repeat("a: value", bytes/8)}}
}

// rolledOut tests whether a Deployment has all its pods, and no others, at a generation.
func rolledOut(generation int64) func(*appsv1.Deployment) bool {
	return func(d *appsv1.Deployment) bool {
		s := d.Status
		return s.ObservedGeneration >= generation && s.Replicas == replicas && s.UpdatedReplicas == replicas && s.AvailableReplicas == replicas
	}
}

// namespaces makes n, and returns the one for an object's number.
func namespaces(t *testing.T, bed *testbed.Bed, n int) func(i int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = bed.Namespace(t)
	}
	return func(i int) string { return names[i%n] }
}

func name(i int) string { return fmt.Sprint("app-", i) }
