package backends

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/kit"
)

// traffic is how much of a Service's traffic proxies may send to a pod.
type traffic int

const (
	noTraffic traffic = iota
	// fallbackTraffic goes to an endpoint that is terminating and still serving, where no endpoint is ready.
	fallbackTraffic
	fullTraffic
)

// trafficTo takes nil for a pod that does not exist.
func trafficTo(service *corev1.Service, pod *corev1.Pod) traffic {
	selector, selects := Selector(service)
	switch {
	case pod == nil || !reachable(pod) || !selects || !selector.Matches(labels.Set(pod.Labels)):
		return noTraffic
	case service.Spec.PublishNotReadyAddresses:
		return fullTraffic
	case !kit.PodReady(pod):
		return noTraffic
	case pod.DeletionTimestamp != nil:
		return fallbackTraffic
	}
	return fullTraffic
}

// withdraws reports whether a pod's change takes the Service's traffic away from an address. Either state may be nil.
func withdraws(service *corev1.Service, old, pod *corev1.Pod) bool {
	before := trafficTo(service, old)
	if before == noTraffic {
		return false
	}
	return trafficTo(service, pod) < before || !slices.Equal(old.Status.PodIPs, pod.Status.PodIPs)
}
