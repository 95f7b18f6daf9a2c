package diagnosis

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// Address judges whether an Ingress, or a Service that asks for a load balancer, has been given one.
func Address(obj Object, last Event) Finding {
	addresses, _, _ := unstructured.NestedSlice(obj.Object, "status", "loadBalancer", "ingress")
	f := found(Waiting, "%s", join(": ", "has not been given an address", last.Message))
	switch {
	case len(addresses) > 0:
	case obj.GetKind() == "Ingress":
		return f.advise("see that a controller runs for its IngressClass")
	case kinds.Text(obj, "spec", "type") == string(corev1.ServiceTypeLoadBalancer):
		return f.advise("run a cloud controller manager or another provider of load balancers, or change spec.type")
	}
	return found(Healthy, "has its address")
}

// Service judges a Service that has a selector by its EndpointSlices and the pods that it selects.
func Service(obj Object, endpointSlices, pods []Object, last Event) Finding {
	if f := Address(obj, last); f.State != Healthy {
		return f
	}
	ready := func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }
	var answering bool
	var ports []string
	for _, obj := range endpointSlices {
		slice := as[discoveryv1.EndpointSlice](obj)
		if !slices.ContainsFunc(slice.Endpoints, ready) {
			continue
		}
		answering = true
		for _, port := range slice.Ports {
			ports = append(ports, ptr.Deref(port.Name, ""))
		}
	}
	if answering {
		return servedPorts(as[corev1.Service](obj), ports)
	}
	pods = filter(pods, func(pod Object) bool { return !finished(pod) })
	if len(pods) == 0 {
		return found(Waiting, "has no endpoint: no pod matches %s", labels.Set(as[corev1.Service](obj).Spec.Selector)).advise("start such pods, or correct spec.selector")
	}
	f := found(Waiting, "has no ready endpoint").withController("endpointslice-controller")
	if !slices.ContainsFunc(pods, serving) {
		f.Leads = leadsTo(pods...)
	}
	return f
}

// servedPorts judges a Service by the names of the ports that its ready endpoints have.
func servedPorts(service *corev1.Service, ports []string) Finding {
	for _, port := range service.Spec.Ports {
		// A port that is given by number is published whether or not a container declares it.
		if target := port.TargetPort.StrVal; target != "" && !slices.Contains(ports, port.Name) {
			f := found(Waiting, "port %d has no endpoint: no ready pod has a %s port named %q", port.Port, port.Protocol, target)
			return f.advise("correct its targetPort, or give a container's port that name")
		}
	}
	return found(Healthy, "has a ready endpoint")
}
