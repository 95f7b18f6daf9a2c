package static

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// pool is a named set of addresses for load balancers.
type pool struct {
	name  string
	spans []span
}

// span is the addresses from first to last, both included.
type span struct{ first, last netip.Addr }

func (s span) String() string { return s.first.String() + "-" + s.last.String() }

func (p pool) contains(ip netip.Addr) bool {
	return slices.ContainsFunc(p.spans, func(s span) bool { return s.first.Compare(ip) <= 0 && ip.Compare(s.last) <= 0 })
}

func (p pool) has(ipv6 bool) bool {
	return slices.ContainsFunc(p.spans, func(s span) bool { return s.first.Is6() == ipv6 })
}

// first returns the earliest address of the family that is free. Its cost grows with the addresses in use, not with the pool.
func (p pool) first(ipv6 bool, free func(netip.Addr) bool) (netip.Addr, bool) {
	for _, s := range p.spans {
		for ip := s.first; ip.IsValid() && ip.Is6() == ipv6 && ip.Compare(s.last) <= 0; ip = ip.Next() {
			if free(ip) {
				return ip, true
			}
		}
	}
	return netip.Addr{}, false
}

func poolOf(pools []pool, ip netip.Addr) (pool, bool) {
	if i := slices.IndexFunc(pools, func(p pool) bool { return p.contains(ip) }); i >= 0 {
		return pools[i], true
	}
	return pool{}, false
}

// parseSpan takes an address, a CIDR or FIRST-LAST.
func parseSpan(text string) (s span, err error) {
	if strings.Contains(text, "/") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil || prefix.Addr().Is4In6() {
			return s, fmt.Errorf("%q is not a CIDR", text)
		}
		if prefix != prefix.Masked() {
			return s, fmt.Errorf("%s does not begin its range; write %s, or FIRST-LAST", prefix, prefix.Masked())
		}
		bytes := prefix.Addr().AsSlice()
		for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
			bytes[bit/8] |= 0x80 >> (bit % 8)
		}
		last, _ := netip.AddrFromSlice(bytes)
		return span{prefix.Addr(), last}, nil
	}
	first, last, ranged := strings.Cut(text, "-")
	if !ranged {
		last = first
	}
	if s.first, err = parseAddress(first); err != nil {
		return s, err
	}
	if s.last, err = parseAddress(last); err != nil {
		return s, err
	}
	if s.first.Is6() != s.last.Is6() || s.last.Less(s.first) {
		return s, fmt.Errorf("%q must run upwards within one IP family", text)
	}
	return s, nil
}

func checkPools(entries []poolEntry) (pools []pool, _ error) {
	var all []span
	named := map[string]bool{}
	for i, entry := range entries {
		if entry.Name == "" || named[entry.Name] {
			return nil, fmt.Errorf("pools[%d] needs a name of its own, not %q", i, entry.Name)
		}
		named[entry.Name] = true
		if len(entry.Addresses) == 0 {
			return nil, fmt.Errorf("pool %s has no addresses", entry.Name)
		}
		p := pool{name: entry.Name}
		for _, text := range entry.Addresses {
			s, err := parseSpan(text)
			if err != nil {
				return nil, fmt.Errorf("pool %s: %w", entry.Name, err)
			}
			p.spans = append(p.spans, s)
		}
		pools = append(pools, p)
		all = append(all, p.spans...)
	}
	slices.SortFunc(all, func(a, b span) int { return a.first.Compare(b.first) })
	for i := 1; i < len(all); i++ {
		if all[i].first.Compare(all[i-1].last) <= 0 {
			return nil, fmt.Errorf("pools: %s overlaps %s", all[i-1], all[i])
		}
	}
	return pools, nil
}
