package kinds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

func serviceAllocations(service *Object) []Allocation {
	var found []Allocation
	add := func(parent map[string]any, field string, path ...string) {
		if _, ok := parent[field]; ok {
			found = append(found, allocation(parent, field, path...))
		}
	}
	spec, _ := service.Object["spec"].(map[string]any)
	for _, field := range []string{"ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"} {
		add(spec, field, "f:spec")
	}
	for _, port := range items(spec["ports"]) {
		add(port, "nodePort", "f:spec", "f:ports", fmt.Sprintf(`k:{"port":%v,"protocol":%q}`, port["port"], port["protocol"]))
	}
	return found
}

// items returns the objects of a list.
func items(list any) []map[string]any {
	values, _ := list.([]any)
	var objects []map[string]any
	for _, value := range values {
		if object, ok := value.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func stripService(c *Object, record placement.Record) {
	dropAllocated(serviceAllocations(c), record)
	unstructured.RemoveNestedField(c.Object, "spec", "clusterIPs")
	if Text(c, "spec", "clusterIP") != corev1.ClusterIPNone {
		unstructured.RemoveNestedField(c.Object, "spec", "clusterIP")
	}
}

// Balanced reports whether the Service asks for a load balancer.
func Balanced(service *Object) bool {
	return Text(service, "spec", "type") == string(corev1.ServiceTypeLoadBalancer)
}

// SelectsPods reports whether a member finds the Service's endpoints among its own pods.
func SelectsPods(service *Object) bool {
	selector, _, _ := unstructured.NestedFieldNoCopy(service.Object, "spec", "selector")
	return selector != nil && Text(service, "spec", "type") != string(corev1.ServiceTypeExternalName)
}

func mergeService(hub *corev1.Service, parts []part[corev1.Service], _ Members) {
	var all []corev1.LoadBalancerIngress
	for _, p := range parts {
		if hub.Spec.Type == corev1.ServiceTypeLoadBalancer {
			all = append(all, p.copy.Status.LoadBalancer.Ingress...)
		}
	}
	hub.Status.LoadBalancer.Ingress = distinct(all, func(a corev1.LoadBalancerIngress) string { return a.Hostname + " " + a.IP })
}

func mergeIngress(hub *networkingv1.Ingress, parts []part[networkingv1.Ingress], _ Members) {
	var all []networkingv1.IngressLoadBalancerIngress
	for _, p := range parts {
		all = append(all, p.copy.Status.LoadBalancer.Ingress...)
	}
	hub.Status.LoadBalancer.Ingress = distinct(all, func(a networkingv1.IngressLoadBalancerIngress) string { return a.Hostname + " " + a.IP })
}

func distinct[T any](values []T, key func(T) string) []T {
	slices.SortStableFunc(values, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	return slices.CompactFunc(values, func(a, b T) bool { return key(a) == key(b) })
}

type ingresses struct {
	Items []memberIngresses `json:"items"`
}

type memberIngresses struct {
	Cluster string    `json:"cluster"`
	Items   []address `json:"items,omitempty"`
}

type address struct {
	IP       string `json:"ip,omitempty"`
	Hostname string `json:"hostname,omitempty"`
}

// Backend is what a member has behind a Service.
type Backend struct {
	Member string
	// Known is false if the member's Service or its endpoints cannot be seen.
	Known bool
	// Lost means that the member's pods have been started elsewhere.
	Lost bool
	// Copy is nil if the member has none.
	Copy *Object
	// Serving means that the copy has a ready endpoint.
	Serving bool
}

// Ingresses returns a Service's service-ingresses annotation, for backends sorted by member. A member with
// an address and no ready endpoint is listed without items. One that cannot be seen keeps its addresses
// until it is lost: an unreachable API server does not prove that the Service is down.
func Ingresses(hub *Object, backends []Backend) string {
	var old, next ingresses
	_ = json.Unmarshal([]byte(hub.GetAnnotations()[v1alpha1.ServiceIngressesAnnotation]), &old) // What cannot be read is replaced.
	for _, b := range backends {
		entry := memberIngresses{Cluster: b.Member}
		if b.Known && b.Copy != nil {
			list, _, _ := unstructured.NestedFieldNoCopy(b.Copy.Object, "status", "loadBalancer", "ingress")
			for _, item := range items(list) {
				a := &Object{Object: item}
				entry.Items = append(entry.Items, address{IP: Text(a, "ip"), Hostname: Text(a, "hostname")})
			}
		}
		listed := len(entry.Items) > 0
		if i := slices.IndexFunc(old.Items, func(m memberIngresses) bool { return m.Cluster == b.Member }); i >= 0 && !b.Known {
			entry = old.Items[i]
			listed = true
		}
		knownIdle := b.Known && !b.Serving
		if b.Lost || knownIdle {
			entry.Items = nil
		}
		if listed {
			entry.Items = distinct(entry.Items, func(a address) string { return a.Hostname + " " + a.IP })
			next.Items = append(next.Items, entry)
		}
	}
	if len(next.Items) == 0 {
		return ""
	}
	text, _ := json.Marshal(next) // Plain fields cannot fail to encode.
	return string(text)
}
