package endpointslice

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/network/internal/slicing"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// overload is how much more than an even share of the traffic an endpoint may be expected to take.
const overload = 0.2

// weight is what a Node adds to its zone's share of the traffic.
type weight struct {
	counts   bool
	zone     string
	milliCPU int64
}

// weigh takes nil for a Node that does not exist. Only ready Nodes outside the control plane count.
func weigh(node *corev1.Node) weight {
	if node == nil {
		return weight{}
	}
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	ready := reconcile.ConditionTrue(node.Status.Conditions, corev1.NodeReady)
	if controlPlane || master || !ready {
		return weight{}
	}
	return weight{counts: true, zone: node.Labels[corev1.LabelTopologyZone], milliCPU: node.Status.Allocatable.Cpu().MilliValue()}
}

// capacity sums the Nodes' weights. The zero value is empty.
type capacity struct {
	milliCPU map[string]int64
	// undescribed counts the Nodes that lack a zone or CPU.
	undescribed int64
}

// add takes a weight in with sign 1, and out with -1.
func (c *capacity) add(w weight, sign int64) {
	switch {
	case !w.counts:
	case w.zone == "" || w.milliCPU == 0:
		c.undescribed += sign
	case c.milliCPU == nil:
		c.milliCPU = map[string]int64{w.zone: w.milliCPU}
	default:
		if c.milliCPU[w.zone] += sign * w.milliCPU; c.milliCPU[w.zone] == 0 {
			delete(c.milliCPU, w.zone)
		}
	}
}

// shares returns each zone's part of the CPU, or nil if that is not known or there is nothing to choose between.
func (c *capacity) shares() map[string]float64 {
	if c.undescribed > 0 || len(c.milliCPU) < 2 {
		return nil
	}
	var total int64
	for _, cpu := range c.milliCPU {
		total += cpu
	}
	shares := map[string]float64{}
	for zone, cpu := range c.milliCPU {
		shares[zone] = float64(cpu) / float64(total)
	}
	return shares
}

// place is a ready endpoint within a draft.
type place struct {
	draft *slicing.Draft
	index int
	// home is the zone that it is in, and hinted the one that it serves so far.
	home, hinted string
}

// shareOut hints the ready endpoints of one address type to the zones, in proportion to their shares.
// If that cannot be done it changes nothing, and says why.
func shareOut(drafts []*slicing.Draft, shares map[string]float64) (obstacle string) {
	var places []place
	for _, d := range drafts {
		for i, e := range d.Endpoints {
			if isReady(e) {
				places = append(places, place{d, i, ptr.Deref(e.Zone, ""), hintedZone(e)})
			}
		}
	}
	least, spare := map[string]int{}, len(places)
	for zone, share := range shares {
		least[zone] = int(math.Ceil(share * float64(len(places)) * (1 / (1 + overload))))
		spare -= least[zone]
	}
	sizes := fmt.Sprintf("(%d endpoints, %d zones)", len(places), len(shares))
	switch {
	case shares == nil:
		return "Insufficient Node information: allocatable CPU or zone not specified on one or more nodes"
	case len(places) < len(shares):
		return "Insufficient number of endpoints " + sizes
	case spare < 0:
		return "Unable to allocate minimum required endpoints to each zone without exceeding overload threshold " + sizes
	case slices.ContainsFunc(places, func(p place) bool { return p.home == "" }):
		return "One or more endpoints do not have a zone specified"
	case !tolerable(places, least, spare):
		assign(places, quotas(places, shares, least, spare))
	}
	return ""
}

// hintedZone is empty unless the endpoint's hints are one zone and nothing else.
func hintedZone(e discoveryv1.Endpoint) string {
	if e.Hints == nil || len(e.Hints.ForZones) != 1 || len(e.Hints.ForNodes) > 0 {
		return ""
	}
	return e.Hints.ForZones[0].Name
}

// tolerable reports whether hints that nothing else disturbs can stay: no zone holds more than the others
// can spare. kube-controller-manager lets the same states stand, so neither program redoes the other's work.
func tolerable(places []place, least map[string]int, spare int) bool {
	held := map[string]int{}
	for _, p := range places {
		held[p.hinted]++
		if needed, known := least[p.hinted]; !known || p.draft.Changed || held[p.hinted] > needed+spare {
			return false
		}
	}
	return true
}

// quotas returns how many endpoints each zone gets: the least that it needs, and then the spare ones go
// to whichever is furthest below its share. Between equals, the zone with endpoints of its own wins.
func quotas(places []place, shares map[string]float64, least map[string]int, spare int) map[string]int {
	quota, local, zones := maps.Clone(least), map[string]int{}, slices.Sorted(maps.Keys(shares))
	for _, p := range places {
		local[p.home]++
	}
	short := func(zone string) float64 { return shares[zone]*float64(len(places)) - float64(quota[zone]) }
	for range spare {
		quota[slices.MaxFunc(zones, func(a, b string) int {
			return cmp.Or(cmp.Compare(short(a), short(b)), cmp.Compare(local[a]-quota[a], local[b]-quota[b]))
		})]++
	}
	return quota
}

// assign uses up the quotas. It keeps traffic in its zone first, and hints as they are second.
func assign(places []place, quota map[string]int) {
	zones := slices.Sorted(maps.Keys(quota))
	for _, choose := range []func(place) string{
		func(p place) string {
			if p.hinted != p.home {
				return ""
			}
			return p.home
		},
		func(p place) string { return p.home },
		func(p place) string { return p.hinted },
		func(place) string {
			return slices.MaxFunc(zones, func(a, b string) int { return cmp.Compare(quota[a], quota[b]) })
		},
	} {
		var left []place
		for _, p := range places {
			if zone := choose(p); quota[zone] > 0 {
				quota[zone]--
				setHints(p.draft, p.index, zone, "")
			} else {
				left = append(left, p)
			}
		}
		places = left
	}
}
