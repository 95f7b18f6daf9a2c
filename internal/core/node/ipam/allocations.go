package ipam

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// allocations records the ranges that Nodes hold or that are reserved for them. They may be of any size and may overlap,
// since others can have set them. Its memory does not depend on the size of the pools.
type allocations struct {
	pools []pool
	held  map[types.UID][]netip.Prefix
	// taken has an entry for each holder of a range, in order of address.
	taken []netip.Prefix
	// resume is where each pool's search begins. Going round leaves a freed range idle for longest, while
	// routes to it are withdrawn.
	resume map[pool]netip.Addr
}

func newAllocations(r Ranges) *allocations {
	return &allocations{pools: r.pools, held: map[types.UID][]netip.Prefix{}, taken: slices.SortedFunc(slices.Values(r.services), netip.Prefix.Compare), resume: map[pool]netip.Addr{}}
}

// set replaces what the Node holds, and reports whether it gave anything up.
func (a *allocations) set(node types.UID, ranges []netip.Prefix) (freed bool) {
	old := a.held[node]
	if slices.Equal(old, ranges) {
		return false
	}
	for _, prefix := range old {
		i, _ := slices.BinarySearchFunc(a.taken, prefix, netip.Prefix.Compare)
		a.taken = slices.Delete(a.taken, i, i+1)
	}
	for _, prefix := range ranges {
		i, _ := slices.BinarySearchFunc(a.taken, prefix, netip.Prefix.Compare)
		a.taken = slices.Insert(a.taken, i, prefix)
	}
	a.held[node] = ranges
	if len(ranges) == 0 {
		delete(a.held, node)
	}
	return len(old) > 0
}

// reserve returns a range of each pool for the Node, or takes none. It returns the same ones until set says
// otherwise, so a write that went unanswered can land at any time.
func (a *allocations) reserve(node types.UID) ([]netip.Prefix, error) {
	if reserved := a.held[node]; reserved != nil {
		return reserved, nil
	}
	var ranges []netip.Prefix
	for _, p := range a.pools {
		part, ok := a.firstFree(p, a.resume[p])
		if !ok {
			part, ok = a.firstFree(p, p.whole.Addr())
		}
		if !ok {
			return nil, fmt.Errorf("the pod range %s is exhausted: it has no free /%d", p.whole, p.bits)
		}
		ranges = append(ranges, part)
	}
	for i, p := range a.pools {
		a.resume[p] = after(ranges[i])
	}
	a.set(node, ranges)
	return ranges, nil
}

// firstFree returns the pool's first part, from an address on, that overlaps nothing taken.
func (a *allocations) firstFree(p pool, from netip.Addr) (netip.Prefix, bool) {
	for _, taken := range a.taken {
		if taken.Overlaps(netip.PrefixFrom(from, p.bits)) {
			from = after(netip.PrefixFrom(from, min(taken.Bits(), p.bits)))
		}
	}
	return netip.PrefixFrom(from, p.bits), p.whole.Contains(from)
}

// after returns the address that follows the range. At the end of all addresses it is the zero Addr, which no range contains.
func after(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < len(bytes)*8; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last.Next()
}
