// Package slicing packs endpoints into EndpointSlices, changing as few of the existing slices as it can.
package slicing

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// Groups holds the wanted endpoints by what those in one slice must share: address type and ports. The zero value is empty.
type Groups struct {
	byID map[groupID]*Group
}

type groupID struct {
	addressType discoveryv1.AddressType
	ports       string
}

func (a groupID) compare(b groupID) int {
	return cmp.Or(cmp.Compare(a.addressType, b.addressType), cmp.Compare(a.ports, b.ports))
}

// Group is the endpoints of one address type that serve the same ports.
type Group struct {
	addressType discoveryv1.AddressType
	ports       []discoveryv1.EndpointPort
	endpoints   map[endpointID]discoveryv1.Endpoint
}

// endpointID tells apart pods that share an address, as those on a node's own network do.
type endpointID struct{ address, hostname, namespace, name string }

func (a endpointID) compare(b endpointID) int {
	return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(a.name, b.name), cmp.Compare(a.hostname, b.hostname), cmp.Compare(a.namespace, b.namespace))
}

// Of returns the group for an address type and ports. A group that stays empty gets one empty slice.
func (gs *Groups) Of(addressType discoveryv1.AddressType, ports []corev1.EndpointPort) *Group {
	g := &Group{addressType: addressType, endpoints: map[endpointID]discoveryv1.Endpoint{}}
	for _, p := range ports {
		g.ports = append(g.ports, discoveryv1.EndpointPort{Name: &p.Name, Port: &p.Port, Protocol: &p.Protocol, AppProtocol: p.AppProtocol})
	}
	id := groupOf(addressType, g.ports)
	if known := gs.byID[id]; known != nil {
		return known
	}
	if gs.byID == nil {
		gs.byID = map[groupID]*Group{}
	}
	gs.byID[id] = g
	return g
}

// Add puts an endpoint in the group.
func (g *Group) Add(e discoveryv1.Endpoint) { g.endpoints[idOf(e)] = e }

// groupOf ignores the order of the ports, which has no meaning.
func groupOf(addressType discoveryv1.AddressType, ports []discoveryv1.EndpointPort) groupID {
	described := make([]string, len(ports))
	for i, p := range ports {
		described[i] = ptr.Deref(p.Name, "") + " " + strconv.Itoa(int(ptr.Deref(p.Port, 0))) + " " + string(ptr.Deref(p.Protocol, "")) + " " + ptr.Deref(p.AppProtocol, "")
	}
	slices.Sort(described)
	return groupID{addressType, strings.Join(described, ",")}
}

func idOf(e discoveryv1.Endpoint) endpointID {
	id := endpointID{address: strings.Join(e.Addresses, ","), hostname: ptr.Deref(e.Hostname, "")}
	if e.TargetRef != nil {
		id.namespace, id.name = e.TargetRef.Namespace, e.TargetRef.Name
	}
	return id
}

// sameEndpoint compares two endpoints of one identity, apart from their hints.
func sameEndpoint(a, b discoveryv1.Endpoint) bool {
	targetA, targetB := ptr.Deref(a.TargetRef, corev1.ObjectReference{}), ptr.Deref(b.TargetRef, corev1.ObjectReference{})
	targetA.ResourceVersion, targetB.ResourceVersion = "", ""
	return targetA == targetB && ptr.Equal(a.NodeName, b.NodeName) && ptr.Equal(a.Zone, b.Zone) &&
		ptr.Equal(a.Conditions.Ready, b.Conditions.Ready) && ptr.Equal(a.Conditions.Serving, b.Conditions.Serving) &&
		ptr.Equal(a.Conditions.Terminating, b.Conditions.Terminating)
}
