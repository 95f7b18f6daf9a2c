package ipam

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAllocation(t *testing.T) {
	for _, tt := range []struct {
		name     string
		settings Settings
		// want is what successive Nodes get, up to an error, which need only contain its entry.
		want []string
	}{
		{"default sizes", Settings{ClusterCIDR: "fd00::/8, 10.0.0.9/23"}, []string{"[fd00::/64 10.0.0.0/24]", "[fd00:0:0:1::/64 10.0.1.0/24]", "10.0.0.0/23 is exhausted"}},
		{"the end of all addresses", Settings{ClusterCIDR: "255.255.255.0/24", MaskSize: 25}, []string{"[255.255.255.0/25]", "[255.255.255.128/25]", "exhausted"}},
		{"a narrow service range", Settings{ClusterCIDR: "10.0.0.0/23", ServiceCIDR: "10.0.0.64/28"}, []string{"[10.0.1.0/24]", "exhausted"}},
		{"a service range over everything", Settings{ClusterCIDR: "10.0.0.0/16", ServiceCIDR: "0.0.0.0/0"}, []string{"exhausted"}},
		{"no range", Settings{}, []string{"must be one range"}},
		{"two of a family", Settings{ClusterCIDR: "10.0.0.0/16,10.1.0.0/16"}, []string{"one of each IP family"}},
		{"an address", Settings{ClusterCIDR: "10.0.0.0"}, []string{`"10.0.0.0" is not a range`}},
		{"one size for two families", Settings{ClusterCIDR: "10.0.0.0/16,fd00::/8", MaskSize: 24}, []string{"single-stack"}},
		{"parts larger than the whole", Settings{ClusterCIDR: "fd00::/112"}, []string{"cannot be divided into /64"}},
	} {
		ranges, bad := tt.settings.Ranges()
		b := newAllocations(ranges)
		for i, want := range tt.want {
			if got := fmt.Sprint(b.reserve(types.UID(fmt.Sprint(i)))); !strings.Contains(got+fmt.Sprint(bad), want) {
				t.Errorf("%s: Node %d got %s (settings: %v), want %s", tt.name, i, got, bad, want)
			}
		}
	}
}

func TestPromisesNeverOverlapAndFailOnlyWhenFull(t *testing.T) {
	at := func(last, bits int) netip.Prefix {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(last)}), bits).Masked()
	}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		b, model := newAllocations(Ranges{pools: []pool{{at(0, 25), 28}}}), map[types.UID][]netip.Prefix{}
		free := func(part netip.Prefix) bool {
			return !slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(model))...), part.Overlaps)
		}
		for range 200 {
			node := types.UID(fmt.Sprint(random.IntN(20)))
			switch random.IntN(6) {
			case 0:
				model[node] = nil
				b.set(node, nil)
			case 1:
				model[node] = []netip.Prefix{at(random.IntN(256), 26+random.IntN(6))}
				b.set(node, model[node])
			default:
				got, err := b.reserve(node)
				switch {
				case model[node] != nil:
					if !slices.Equal(got, model[node]) {
						t.Fatalf("seed %d: %v became %v", seed, model[node], got)
					}
				case err != nil:
					for last := 0; last < 128; last += 16 {
						if free(at(last, 28)) {
							t.Fatalf("seed %d: %v, but %v is free", seed, err, at(last, 28))
						}
					}
				case !free(got[0]) || got[0] != got[0].Masked() || !at(0, 25).Contains(got[0].Addr()):
					t.Fatalf("seed %d: gave %v beside %v", seed, got, model)
				}
				model[node] = got
			}
		}
	}
}
