package manifest

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// monitor returns the Service and ServiceMonitor by which Prometheus scrapes the slice, if the values ask for them.
func (d Deployment) monitor() []kind.Object {
	values := d.Values.ServiceMonitor
	if values == nil || !values.Enabled {
		return nil
	}
	service := &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: d.meta(),
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Selector:  labels(d.Slice.Name),
			Ports:     []corev1.ServicePort{{Name: portName, Port: port, TargetPort: intstr.FromString(portName)}},
		},
	}
	endpoint := map[string]any{"port": portName}
	if values.Interval != "" {
		endpoint["interval"] = values.Interval
	}
	monitor := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "monitoring.coreos.com/v1",
		"kind":       "ServiceMonitor",
		"spec": map[string]any{
			"selector":  map[string]any{"matchLabels": map[string]any{nameLabel: "flyball", rbac.SliceLabel: d.Slice.Name}},
			"endpoints": []any{endpoint},
		},
	}}
	monitor.SetNamespace(service.Namespace)
	monitor.SetName(service.Name)
	monitor.SetLabels(union(values.Labels, service.Labels))
	return []kind.Object{service, monitor}
}
