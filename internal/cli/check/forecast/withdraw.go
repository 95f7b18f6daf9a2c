package forecast

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/auth/rbac/validation"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// withdrawn describes the rights and ready endpoints that an object of the resource has before an update and not after it.
func withdrawn(resource string, before, after []byte) ([]string, error) {
	switch resource {
	case "clusterroles.rbac.authorization.k8s.io", "roles.rbac.authorization.k8s.io":
		return lost(before, after, lostRules)
	case "clusterrolebindings.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io":
		return lost(before, after, without(subjects))
	case "endpoints":
		return lost(before, after, without(readyAddresses))
	case "endpointslices.discovery.k8s.io":
		return lost(before, after, without(readyEndpoints))
	case "secrets":
		return lost(before, after, without(validToken))
	}
	return nil, nil
}

func lost[T any](before, after []byte, between func(old, changed T) []string) ([]string, error) {
	var old, changed T
	if err := cmp.Or(json.Unmarshal(before, &old), json.Unmarshal(after, &changed)); err != nil {
		return nil, err
	}
	words := between(old, changed)
	return slices.Compact(slices.Sorted(slices.Values(words))), nil
}

// without returns a comparison that lists what the old object offers and the changed one does not.
func without[T any](offers func(T) []string) func(old, changed T) []string {
	return func(old, changed T) []string {
		kept := sets.New(offers(changed)...)
		return slices.DeleteFunc(offers(old), kept.Has)
	}
}

func lostRules(old, changed rbacv1.ClusterRole) (words []string) {
	// Each uncovered rule has one verb and one target.
	_, uncovered := validation.Covers(changed.Rules, old.Rules)
	for _, rule := range uncovered {
		target := strings.Join(slices.Concat(rule.Resources, rule.NonResourceURLs), "")
		if group := strings.Join(rule.APIGroups, ""); group != "" {
			target += "." + group
		}
		words = append(words, "the right to "+strings.Join(slices.Concat(rule.Verbs, []string{target}, rule.ResourceNames), " "))
	}
	return words
}

func subjects(binding rbacv1.RoleBinding) (words []string) {
	for _, s := range binding.Subjects {
		words = append(words, fmt.Sprintf("the role from %s %s", s.Kind, loop.Key{Namespace: s.Namespace, Name: s.Name}))
	}
	return words
}

// endpoint describes an address with one port, or with none if port is 0.
func endpoint(address string, port int32, protocol corev1.Protocol) string {
	if port == 0 {
		return "the endpoint " + address
	}
	return fmt.Sprintf("the endpoint %s/%s", net.JoinHostPort(address, fmt.Sprint(port)), cmp.Or(protocol, corev1.ProtocolTCP))
}

//nolint:staticcheck // Endpoints are still served, and written.
func readyAddresses(endpoints corev1.Endpoints) (words []string) {
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			words = append(words, endpoint(address.IP, 0, ""))
			for _, port := range subset.Ports {
				words = append(words, endpoint(address.IP, port.Port, port.Protocol))
			}
		}
	}
	return words
}

func readyEndpoints(slice discoveryv1.EndpointSlice) (words []string) {
	for _, e := range slice.Endpoints {
		if !ptr.Deref(e.Conditions.Ready, true) {
			continue
		}
		for _, address := range e.Addresses {
			words = append(words, endpoint(address, 0, ""))
			for _, port := range slice.Ports {
				words = append(words, endpoint(address, ptr.Deref(port.Port, 0), ptr.Deref(port.Protocol, "")))
			}
		}
	}
	return words
}

// validToken is empty if the Secret has the label that makes the API server refuse its token.
func validToken(secret metav1.PartialObjectMetadata) []string {
	if _, invalid := secret.Labels["kubernetes.io/legacy-token-invalid-since"]; invalid {
		return nil
	}
	return []string{"the validity of its token"}
}

// serviceOf returns the Service whose EndpointSlice the write is for.
func serviceOf(w client.Write) (service loop.Key, isSlice bool) {
	obj := cmp.Or(w.Old, w.New)
	if obj == nil || w.Resource != kind.EndpointSlice.Source().Resource {
		return loop.Key{}, false
	}
	return loop.Key{Namespace: w.Namespace, Name: obj.GetLabels()[discoveryv1.LabelServiceName]}, true
}

// endpointsAfter returns, by Service, the ready endpoints of the EndpointSlices that the writes create or update.
// An endpoint that one slice loses and another has is not withdrawn.
func endpointsAfter(writes []client.Write) map[loop.Key]sets.Set[string] {
	byService := map[loop.Key]sets.Set[string]{}
	for _, w := range writes {
		service, isSlice := serviceOf(w)
		if slice, sent := w.New.(*discoveryv1.EndpointSlice); isSlice && sent {
			if byService[service] == nil {
				byService[service] = sets.New[string]()
			}
			byService[service].Insert(readyEndpoints(*slice)...)
		}
	}
	return byService
}
