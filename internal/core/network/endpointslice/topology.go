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
		c.milliCPU[w.zone] += sign * w.milliCPU
		if c.milliCPU[w.zone] == 0 {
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

// readyEndpoint is a ready endpoint within a draft.
type readyEndpoint struct {
	draft *slicing.Draft
	index int
	// zone is where the endpoint is, and hinted is the zone that it serves so far.
	zone, hinted string
}

// hintByCapacity hints the ready endpoints of one address type to the zones, in proportion to their shares.
// If that cannot be done it changes nothing, and says why.
func hintByCapacity(drafts []*slicing.Draft, shares map[string]float64) (obstacle string) {
	var endpoints []readyEndpoint
	for _, d := range drafts {
		for i, e := range d.Endpoints {
			if isReady(e) {
				endpoints = append(endpoints, readyEndpoint{d, i, ptr.Deref(e.Zone, ""), hintedZone(e)})
			}
		}
	}
	// least is how many endpoints each zone needs to avoid overload, and spare is how many that leaves over.
	least := map[string]int{}
	spare := len(endpoints)
	for zone, share := range shares {
		least[zone] = int(math.Ceil(share * float64(len(endpoints)) * (1 / (1 + overload))))
		spare -= least[zone]
	}
	switch {
	case shares == nil:
		return "the ready Nodes are all in one zone, or some lack a zone label or allocatable CPU"
	case len(endpoints) < len(shares):
		return fmt.Sprintf("too few are ready, %d for %d zones", len(endpoints), len(shares))
	case spare < 0:
		return fmt.Sprintf("sharing %d between %d zones would overload some of them", len(endpoints), len(shares))
	case slices.ContainsFunc(endpoints, func(e readyEndpoint) bool { return e.zone == "" }):
		return "some are on a Node without a zone label"
	case !hintsCanStay(endpoints, least, spare):
		assign(endpoints, quotas(endpoints, shares, least, spare))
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

// hintsCanStay reports whether hints that nothing else disturbs can stay: no zone holds more than the others
// can spare. kube-controller-manager lets the same states stand, so neither program redoes the other's work.
func hintsCanStay(endpoints []readyEndpoint, least map[string]int, spare int) bool {
	held := map[string]int{}
	for _, e := range endpoints {
		held[e.hinted]++
		needed, known := least[e.hinted]
		if !known || e.draft.Changed || held[e.hinted] > needed+spare {
			return false
		}
	}
	return true
}

// quotas returns how many endpoints each zone gets: the least that it needs, and then the spare ones go
// to whichever is furthest below its share. Between equals, the zone with endpoints of its own wins.
func quotas(endpoints []readyEndpoint, shares map[string]float64, least map[string]int, spare int) map[string]int {
	quota := maps.Clone(least)
	zones := slices.Sorted(maps.Keys(shares))
	local := map[string]int{}
	for _, e := range endpoints {
		local[e.zone]++
	}
	short := func(zone string) float64 { return shares[zone]*float64(len(endpoints)) - float64(quota[zone]) }
	for range spare {
		neediest := slices.MaxFunc(zones, func(a, b string) int {
			return cmp.Or(cmp.Compare(short(a), short(b)), cmp.Compare(local[a]-quota[a], local[b]-quota[b]))
		})
		quota[neediest]++
	}
	return quota
}

// assign hints each endpoint to a zone, within the quotas. It keeps traffic in its zone first, and hints as they are second.
func assign(endpoints []readyEndpoint, quota map[string]int) {
	// hintEach hints the endpoints whose chosen zone has quota left, and keeps the others for the next round.
	hintEach := func(choose func(readyEndpoint) string) {
		var left []readyEndpoint
		for _, e := range endpoints {
			if zone := choose(e); quota[zone] > 0 {
				quota[zone]--
				setHints(e.draft, e.index, zone, "")
			} else {
				left = append(left, e)
			}
		}
		endpoints = left
	}
	ownZoneIfHinted := func(e readyEndpoint) string {
		if e.hinted == e.zone {
			return e.zone
		}
		return ""
	}
	zones := slices.Sorted(maps.Keys(quota))
	mostQuotaLeft := func(readyEndpoint) string {
		return slices.MaxFunc(zones, func(a, b string) int { return cmp.Compare(quota[a], quota[b]) })
	}
	hintEach(ownZoneIfHinted)
	hintEach(func(e readyEndpoint) string { return e.zone })
	hintEach(func(e readyEndpoint) string { return e.hinted })
	hintEach(mostQuotaLeft)
}
