package servicecidr

import (
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// needed reports whether an address lies in the range, and in no range that is staying.
func needed(r *networkingv1.ServiceCIDR, ranges []*networkingv1.ServiceCIDR, addresses []kind.Object) bool {
	own := prefixes(r)
	var staying []netip.Prefix
	for _, other := range ranges {
		if other.DeletionTimestamp == nil && other.Name != r.Name {
			staying = append(staying, prefixes(other)...)
		}
	}
	return slices.ContainsFunc(addresses, func(address kind.Object) bool {
		ip, err := netip.ParseAddr(address.GetName())
		return err == nil && allocatable(ip, own) && !allocatable(ip, staying)
	})
}

func prefixes(r *networkingv1.ServiceCIDR) []netip.Prefix {
	var parsed []netip.Prefix
	for _, cidr := range r.Spec.CIDRs {
		if prefix, err := netip.ParsePrefix(cidr); err == nil {
			parsed = append(parsed, prefix.Masked())
		}
	}
	return parsed
}

// allocatable leaves out each prefix's network address and, in IPv4, its broadcast address.
func allocatable(ip netip.Addr, from []netip.Prefix) bool {
	return slices.ContainsFunc(from, func(p netip.Prefix) bool {
		return p.Contains(ip) && ip != p.Addr() && (ip.Is6() || p.Contains(ip.Next()))
	})
}
