package ipam

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// book records the ranges that Nodes hold or have been promised. They may be of any size and may overlap,
// since others can have set them. Its memory does not depend on the size of the pools.
type book struct {
	pools []pool
	held  map[types.UID][]netip.Prefix
	// taken has an entry for each holder of a range, in order of address.
	taken []netip.Prefix
	// resume is where each pool's search begins. Going round leaves a freed range idle for longest, while
	// routes to it are withdrawn.
	resume map[pool]netip.Addr
}

func newBook(r Ranges) *book {
	return &book{pools: r.pools, held: map[types.UID][]netip.Prefix{}, taken: slices.SortedFunc(slices.Values(r.services), netip.Prefix.Compare), resume: map[pool]netip.Addr{}}
}

// set replaces what the Node holds, and reports whether it gave anything up.
func (b *book) set(node types.UID, ranges []netip.Prefix) (freed bool) {
	old := b.held[node]
	if slices.Equal(old, ranges) {
		return false
	}
	for _, prefix := range old {
		i, _ := slices.BinarySearchFunc(b.taken, prefix, netip.Prefix.Compare)
		b.taken = slices.Delete(b.taken, i, i+1)
	}
	for _, prefix := range ranges {
		i, _ := slices.BinarySearchFunc(b.taken, prefix, netip.Prefix.Compare)
		b.taken = slices.Insert(b.taken, i, prefix)
	}
	if b.held[node] = ranges; len(ranges) == 0 {
		delete(b.held, node)
	}
	return len(old) > 0
}

// promise returns a range of each pool for the Node, or takes none. It returns the same ones until set says
// otherwise, so a write that went unanswered can land at any time.
func (b *book) promise(node types.UID) ([]netip.Prefix, error) {
	if promised := b.held[node]; promised != nil {
		return promised, nil
	}
	var ranges []netip.Prefix
	for _, p := range b.pools {
		part, ok := b.firstFree(p, b.resume[p])
		if !ok {
			part, ok = b.firstFree(p, p.whole.Addr())
		}
		if !ok {
			return nil, fmt.Errorf("the pod range %s is exhausted: it has no free /%d", p.whole, p.bits)
		}
		ranges = append(ranges, part)
	}
	for i, p := range b.pools {
		b.resume[p] = after(ranges[i])
	}
	b.set(node, ranges)
	return ranges, nil
}

// firstFree returns the pool's first part, from an address on, that overlaps nothing taken.
func (b *book) firstFree(p pool, from netip.Addr) (netip.Prefix, bool) {
	for _, taken := range b.taken {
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
