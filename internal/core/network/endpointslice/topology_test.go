package endpointslice

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/flyball-io/flyball/internal/core/network/internal/slicing"
)

// inZones returns a new slice with an endpoint for each letter. A dash stands for no zone.
func inZones(letters string) *slicing.Draft {
	d := &slicing.Draft{Changed: true}
	for _, letter := range letters {
		d.Endpoints = append(d.Endpoints, discoveryv1.Endpoint{Zone: new(strings.Trim(string(letter), "-"))})
	}
	return d
}

func sharesOf(cpu ...int64) map[string]float64 {
	var c capacity
	for i, n := range cpu {
		c.add(weight{counts: true, zone: "abcd"[i : i+1], milliCPU: n}, 1)
	}
	return c.shares()
}

func TestShareOut(t *testing.T) {
	tests := []struct {
		name, zones string
		cpu         []int64
		want        string
	}{
		{"an even spread stays at home", "abcabc", []int64{1, 1, 1}, "abcabc"},
		{"a crowded zone lends", "aaab", []int64{1, 1}, "aabb"},
		{"CPU sets the shares", "aabb", []int64{3, 1}, "aaba"},
		{"the odd one stays at home", "aaabbbb", []int64{1, 1}, "aaabbbb"},
		{"overload", "aabc", []int64{1, 1, 1}, "sharing 4 between 3 zones"},
		{"fewer endpoints than zones", "ab", []int64{1, 1, 1}, "too few are ready"},
		{"one zone", "aa", []int64{1}, "the ready Nodes"},
		{"a Node without CPU", "ab", []int64{1, 1, 0}, "the ready Nodes"},
		{"an endpoint without a zone", "a-", []int64{1, 1}, "some are on a Node"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := inZones(tt.zones)
			got := hintByCapacity([]*slicing.Draft{d}, sharesOf(tt.cpu...))
			for _, e := range d.Endpoints {
				got += hintedZone(e)
			}
			if !strings.HasPrefix(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestSharedOutHintsAreFairAndStable(t *testing.T) {
	hinted := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		shares, zones := sharesOf(1+random.Int64N(5), 1+random.Int64N(5), 1+random.Int64N(5)), ""
		for range random.IntN(60) {
			zones += string("abc"[random.IntN(3)])
		}
		d := inZones(zones)
		if hintByCapacity([]*slicing.Draft{d}, shares) != "" {
			continue
		}
		hinted++
		count := func() (held map[string]int, away map[string]bool) {
			held, away = map[string]int{}, map[string]bool{}
			for _, e := range d.Endpoints {
				held[hintedZone(e)]++
				away[*e.Zone] = away[*e.Zone] || hintedZone(e) != *e.Zone
			}
			return held, away
		}
		held, away := count()
		for zone, share := range shares {
			if load := share * float64(len(zones)) / float64(held[zone]); load > 1.2001 || away[zone] && held[zone] >= strings.Count(zones, zone) {
				t.Fatalf("seed %d: zone %s has load %.2f with %v of %s", seed, zone, load, held, zones)
			}
		}
		for _, d.Changed = range []bool{true, false} {
			changed := d.Changed
			hintByCapacity([]*slicing.Draft{d}, shares)
			if again, _ := count(); !maps.Equal(again, held) || d.Changed != changed {
				t.Fatalf("seed %d: %v became %v", seed, held, again)
			}
		}
	}
	if hinted < 150 {
		t.Errorf("only %d cases got hints", hinted)
	}
}
