package static

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// poolAnnotation on a Service names the pool that its addresses come from.
const poolAnnotation = "flyball.io/address-pool"

// allocations says which Service has each address. Their statuses are the only lasting record.
type allocations struct {
	// inStatus is what the statuses held when they were last read.
	inStatus map[netip.Addr]holder
	// reserved is what has been handed out. It outranks inStatus, since it may yet be written.
	reserved map[netip.Addr]holder
}

type holder struct {
	uid  types.UID
	name string
}

func holderFor(s *corev1.Service) holder { return holder{s.UID, s.Namespace + "/" + s.Name} }

func newAllocations() *allocations { return &allocations{reserved: map[netip.Addr]holder{}} }

func (a *allocations) holderOf(ip netip.Addr) holder { return cmp.Or(a.reserved[ip], a.inStatus[ip]) }

func statusAddresses(s *corev1.Service) (ips []netip.Addr) {
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if ip, err := parseAddress(ingress.IP); err == nil {
			ips = append(ips, ip)
		}
	}
	return ips
}

// read takes in every Service of type LoadBalancer. Of two that show one address, the older has it.
func (a *allocations) read(services []corev1.Service) {
	slices.SortFunc(services, func(x, y corev1.Service) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), strings.Compare(holderFor(&x).name, holderFor(&y).name))
	})
	a.inStatus = map[netip.Addr]holder{}
	living := sets.New[holder]()
	for i := range services {
		s := &services[i]
		living.Insert(holderFor(s))
		for _, ip := range statusAddresses(s) {
			a.inStatus[ip] = cmp.Or(a.inStatus[ip], holderFor(s))
		}
	}
	maps.DeleteFunc(a.reserved, func(_ netip.Addr, h holder) bool { return !living.Has(h) })
}

// reserve gives the Service these addresses in place of any others.
func (a *allocations) reserve(s *corev1.Service, ips []netip.Addr) {
	self := holderFor(s)
	maps.DeleteFunc(a.reserved, func(_ netip.Addr, h holder) bool { return h == self })
	for _, ip := range ips {
		a.reserved[ip] = self
	}
}

// held returns the addresses that the Service has, those reserved first.
func (a *allocations) held(s *corev1.Service) (ips []netip.Addr) {
	self := holderFor(s)
	for ip, h := range a.reserved {
		if h == self {
			ips = append(ips, ip)
		}
	}
	return append(ips, slices.DeleteFunc(statusAddresses(s), func(ip netip.Addr) bool { return a.holderOf(ip) != self })...)
}

// assign reserves the Service's addresses. Before it gives a new address or refuses one, it calls list for the Services as they are now.
func (a *allocations) assign(pools []pool, s *corev1.Service, list func() ([]corev1.Service, error)) ([]netip.Addr, error) {
	ips, fresh, err := a.choose(pools, s)
	if fresh || err != nil {
		services, err := list()
		if err != nil {
			return nil, fmt.Errorf("list the addresses in use: %w", err)
		}
		a.read(services)
		if ips, _, err = a.choose(pools, s); err != nil {
			return nil, err
		}
	}
	a.reserve(s, ips)
	return ips, nil
}

// choose returns an address for each of the Service's IP families, or none. A Service keeps what it has
// until it asks for something else, even if the pools have changed. fresh says that some address is new to it.
func (a *allocations) choose(pools []pool, s *corev1.Service) (ips []netip.Addr, fresh bool, err error) {
	name, named := s.Annotations[poolAnnotation]
	if pools, err = allowed(pools, name, named); err != nil {
		return nil, false, err
	}
	held := a.held(s)
	if named {
		held = slices.DeleteFunc(held, func(ip netip.Addr) bool { return !pools[0].contains(ip) })
	}
	from := pools[0]
	var asked netip.Addr
	if s.Spec.LoadBalancerIP != "" {
		if asked, from, err = a.request(pools, s, held); err != nil {
			return nil, false, fmt.Errorf("spec.loadBalancerIP: %w", err)
		}
	}
	optional := ptr.Deref(s.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyPreferDualStack
	for i, family := range s.Spec.IPFamilies {
		ipv6 := family == corev1.IPv6Protocol
		at := slices.IndexFunc(held, func(ip netip.Addr) bool { return ip.Is6() == ipv6 })
		lastChance := len(ips) == 0 && i == len(s.Spec.IPFamilies)-1
		switch {
		case asked.IsValid() && asked.Is6() == ipv6:
			ips = append(ips, asked)
		case at >= 0:
			ips = append(ips, held[at])
		case from.has(ipv6):
			ip, ok := from.first(ipv6, func(ip netip.Addr) bool { return a.holderOf(ip) == holder{} })
			if !ok {
				return nil, false, fmt.Errorf("address pool %s is exhausted: it has no free %s address", from.name, family)
			}
			ips = append(ips, ip)
		case !optional || lastChance:
			return nil, false, fmt.Errorf("address pool %s has no %s addresses", from.name, family)
		}
	}
	return ips, slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !slices.Contains(held, ip) }), nil
}

// allowed returns the pools that a Service may have addresses from. New ones come from the first, so
// that a private pool never overflows into a public one.
func allowed(pools []pool, name string, named bool) ([]pool, error) {
	if len(pools) == 0 {
		return nil, errors.New("the file has no address pools")
	}
	if !named {
		return pools, nil
	}
	var names []string
	for i, p := range pools {
		if p.name == name {
			return pools[i : i+1], nil
		}
		names = append(names, p.name)
	}
	return nil, fmt.Errorf("annotation %s: %w", poolAnnotation, suggest.Unknown("address pool", name, names))
}

// request returns the address that the Service asks for, and the pool for its other family.
func (a *allocations) request(pools []pool, s *corev1.Service, held []netip.Addr) (netip.Addr, pool, error) {
	ip, err := parseAddress(s.Spec.LoadBalancerIP)
	if err != nil {
		return ip, pool{}, err
	}
	from, pooled := poolOf(pools, ip)
	switch h := a.holderOf(ip); {
	case !slices.ContainsFunc(s.Spec.IPFamilies, func(f corev1.IPFamily) bool { return (f == corev1.IPv6Protocol) == ip.Is6() }):
		return ip, from, fmt.Errorf("%s is not of the Service's IP families", ip)
	case h != holder{} && h != holderFor(s):
		return ip, from, fmt.Errorf("%s is in use by Service %s", ip, h.name)
	case pooled:
		return ip, from, nil
	case slices.Contains(held, ip):
		return ip, pools[0], nil
	}
	return ip, from, fmt.Errorf("%s is in no address pool that the Service may use", ip)
}
