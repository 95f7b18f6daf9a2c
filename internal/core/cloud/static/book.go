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

// book says which Service has each address. Their statuses are the only lasting record.
type book struct {
	// shown is what the statuses held when they were last read.
	shown map[netip.Addr]holder
	// promised is what has been handed out. It outranks shown, since it may yet be written.
	promised map[netip.Addr]holder
}

type holder struct {
	uid  types.UID
	name string
}

func holderFor(s *corev1.Service) holder { return holder{s.UID, s.Namespace + "/" + s.Name} }

func newBook() *book { return &book{promised: map[netip.Addr]holder{}} }

func (b *book) holderOf(ip netip.Addr) holder { return cmp.Or(b.promised[ip], b.shown[ip]) }

func shownBy(s *corev1.Service) (ips []netip.Addr) {
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if ip, err := parseAddress(ingress.IP); err == nil {
			ips = append(ips, ip)
		}
	}
	return ips
}

// read takes in every Service of type LoadBalancer. Of two that show one address, the older has it.
func (b *book) read(services []corev1.Service) {
	slices.SortFunc(services, func(a, b corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(holderFor(&a).name, holderFor(&b).name))
	})
	b.shown = map[netip.Addr]holder{}
	living := sets.New[holder]()
	for i := range services {
		s := &services[i]
		living.Insert(holderFor(s))
		for _, ip := range shownBy(s) {
			b.shown[ip] = cmp.Or(b.shown[ip], holderFor(s))
		}
	}
	maps.DeleteFunc(b.promised, func(_ netip.Addr, h holder) bool { return !living.Has(h) })
}

// promise gives the Service these addresses in place of any others.
func (b *book) promise(s *corev1.Service, ips []netip.Addr) {
	self := holderFor(s)
	maps.DeleteFunc(b.promised, func(_ netip.Addr, h holder) bool { return h == self })
	for _, ip := range ips {
		b.promised[ip] = self
	}
}

// held returns the addresses that the Service has, those promised first.
func (b *book) held(s *corev1.Service) (ips []netip.Addr) {
	self := holderFor(s)
	for ip, h := range b.promised {
		if h == self {
			ips = append(ips, ip)
		}
	}
	return append(ips, slices.DeleteFunc(shownBy(s), func(ip netip.Addr) bool { return b.holderOf(ip) != self })...)
}

// assign promises the Service its addresses. One is given or refused only on what list says that the server holds now.
func (b *book) assign(pools []pool, s *corev1.Service, list func() ([]corev1.Service, error)) ([]netip.Addr, error) {
	ips, fresh, err := b.choose(pools, s)
	if fresh || err != nil {
		services, err := list()
		if err != nil {
			return nil, fmt.Errorf("list the addresses in use: %w", err)
		}
		b.read(services)
		if ips, _, err = b.choose(pools, s); err != nil {
			return nil, err
		}
	}
	b.promise(s, ips)
	return ips, nil
}

// choose returns an address for each of the Service's IP families, or none. A Service keeps what it has
// until it asks for something else, even if the pools have changed. fresh says that some address is new to it.
func (b *book) choose(pools []pool, s *corev1.Service) (ips []netip.Addr, fresh bool, err error) {
	name, named := s.Annotations[poolAnnotation]
	if pools, err = allowed(pools, name, named); err != nil {
		return nil, false, err
	}
	held := b.held(s)
	if named {
		held = slices.DeleteFunc(held, func(ip netip.Addr) bool { return !pools[0].contains(ip) })
	}
	from, asked := pools[0], netip.Addr{}
	if s.Spec.LoadBalancerIP != "" {
		if asked, from, err = b.request(pools, s, held); err != nil {
			return nil, false, fmt.Errorf("spec.loadBalancerIP: %w", err)
		}
	}
	optional := ptr.Deref(s.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyPreferDualStack
	for i, family := range s.Spec.IPFamilies {
		ipv6 := family == corev1.IPv6Protocol
		at := slices.IndexFunc(held, func(ip netip.Addr) bool { return ip.Is6() == ipv6 })
		switch {
		case asked.IsValid() && asked.Is6() == ipv6:
			ips = append(ips, asked)
		case at >= 0:
			ips = append(ips, held[at])
		case from.has(ipv6):
			ip, ok := from.first(ipv6, func(ip netip.Addr) bool { return b.holderOf(ip) == holder{} })
			if !ok {
				return nil, false, fmt.Errorf("address pool %s is exhausted: it has no free %s address", from.name, family)
			}
			ips = append(ips, ip)
		case !optional || len(ips) == 0 && i == len(s.Spec.IPFamilies)-1:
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
func (b *book) request(pools []pool, s *corev1.Service, held []netip.Addr) (netip.Addr, pool, error) {
	ip, err := parseAddress(s.Spec.LoadBalancerIP)
	if err != nil {
		return ip, pool{}, err
	}
	from, pooled := poolOf(pools, ip)
	switch h := b.holderOf(ip); {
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
