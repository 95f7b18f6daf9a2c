package dns

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Resolver looks up a load balancer's host name. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

const lookupTimeout = 10 * time.Second

// balancer is a member's entry in the service-ingresses annotation.
type balancer struct {
	Cluster string                       `json:"cluster"`
	Items   []corev1.LoadBalancerIngress `json:"items"`
}

// published reports whether the Service should have names.
func published(service *corev1.Service) bool {
	return service.DeletionTimestamp == nil && service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Annotations[v1alpha1.ServiceIngressesAnnotation] != ""
}

func balancersOf(service *corev1.Service) ([]balancer, error) {
	var list struct {
		Items []balancer `json:"items"`
	}
	if err := json.Unmarshal([]byte(service.Annotations[v1alpha1.ServiceIngressesAnnotation]), &list); err != nil {
		return nil, fmt.Errorf("the records stay as they are, because the annotation %s cannot be read: %w", v1alpha1.ServiceIngressesAnnotation, err)
	}
	return list.Items, nil
}

// lookup is what is known of a host name.
type lookup struct {
	addresses []netip.Addr
	// known is false until there has been an answer, if only that there is no such host.
	known bool
	// problem says why the last attempt gave no addresses.
	problem string
	at      time.Time
}

// after returns what is known after another attempt. A resolver that fails says nothing about the host.
func (l lookup) after(addresses []netip.Addr, err error, now time.Time) lookup {
	if err == nil {
		return lookup{addresses: addresses, known: true, at: now}
	}
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return lookup{known: true, problem: "there is no such host", at: now}
	}
	l.problem = "the lookup fails"
	l.at = now
	return l
}

// resolve returns the lookups for the balancers' host names, repeating those made before the time.
func resolve(ctx context.Context, r Resolver, balancers []balancer, old map[string]lookup, before time.Time) map[string]lookup {
	var hosts []string
	for _, b := range balancers {
		for _, item := range b.Items {
			if item.IP == "" && item.Hostname != "" && !slices.Contains(hosts, item.Hostname) {
				hosts = append(hosts, item.Hostname)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var results reconcile.Memory[string, lookup]
	reconcile.FanOut(len(hosts), hosts, func(host string) error {
		result := old[host]
		if result.at.Before(before) {
			// The dot keeps the resolver from trying the name in its search domains.
			addresses, err := r.LookupNetIP(ctx, "ip", zone.Canonical(host)+".")
			result = result.after(addresses, err, time.Now())
		}
		results.Set(host, result)
		return nil
	})
	return results.All()
}

// addressesIn returns a member's region, zones and addresses, and says which of those cannot be used.
func addressesIn(b balancer, status v1alpha1.ClusterStatus, lookups map[string]lookup) (s memberAddresses, problems []string) {
	s = memberAddresses{cluster: b.Cluster, region: status.Region, zones: status.Zones}
	for _, item := range b.Items {
		if item.IP == "" && item.Hostname != "" {
			l := lookups[item.Hostname]
			s.addresses = append(s.addresses, l.addresses...)
			s.unresolved = s.unresolved || !l.known
			if l.problem != "" {
				problems = append(problems, fmt.Sprintf("%q of %s: %s", item.Hostname, b.Cluster, l.problem))
			}
		} else if address, err := netip.ParseAddr(item.IP); err == nil && !strings.Contains(item.IP, "%") {
			s.addresses = append(s.addresses, address)
		} else {
			problems = append(problems, fmt.Sprintf("%q of %s is not an IP address", item.IP, b.Cluster))
		}
	}
	for i, address := range s.addresses {
		s.addresses[i] = address.Unmap()
	}
	return s, problems
}
