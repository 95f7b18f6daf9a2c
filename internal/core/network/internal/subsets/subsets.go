// Package subsets arranges addresses and ports as the subsets of an Endpoints object.
package subsets

import (
	"bytes"
	"cmp"
	"hash/fnv"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/dump"
	"k8s.io/utils/ptr"
)

// Subset is a part of an Endpoints object.
type Subset = corev1.EndpointSubset //nolint:staticcheck // Deprecated, and still kept up.

// Table records which address serves which port. The zero value is empty.
type Table struct {
	addresses []corev1.EndpointAddress
	rows      map[addressID]int
	// columns holds, for each port, the state of each address. The zero port stands for having none.
	columns map[portID][]byte
}

type addressID struct {
	ip  string
	uid types.UID
}

type portID struct {
	name, appProtocol string
	protocol          corev1.Protocol
	number            int32
}

// The states of an address on a port. An address that is listed both as ready and as unready is unready.
const (
	absent byte = iota
	ready
	unready
)

func idOf(a corev1.EndpointAddress) addressID {
	if a.TargetRef == nil {
		return addressID{ip: a.IP}
	}
	return addressID{a.IP, a.TargetRef.UID}
}

// Add records that the address serves the ports, which may be none.
func (t *Table) Add(address corev1.EndpointAddress, isReady bool, ports []corev1.EndpointPort) {
	if t.rows == nil {
		t.rows = map[addressID]int{}
		t.columns = map[portID][]byte{}
	}
	row, known := t.rows[idOf(address)]
	if !known {
		row = len(t.addresses)
		t.rows[idOf(address)] = row
		t.addresses = append(t.addresses, address)
	}
	state := unready
	if isReady {
		state = ready
	}
	if len(ports) == 0 {
		ports = make([]corev1.EndpointPort, 1)
	}
	for _, p := range ports {
		id := portID{p.Name, ptr.Deref(p.AppProtocol, ""), p.Protocol, p.Port}
		column := t.columns[id]
		column = append(column, make([]byte, max(0, row+1-len(column)))...)
		column[row] = max(column[row], state)
		t.columns[id] = column
	}
}

// Subsets returns one subset for each set of ports that have the same addresses. Equal tables give equal results.
func (t *Table) Subsets() []Subset {
	sharing := map[string][]corev1.EndpointPort{}
	for id, column := range t.columns {
		ports := sharing[string(column)]
		if id != (portID{}) {
			port := corev1.EndpointPort{Name: id.name, Port: id.number, Protocol: id.protocol}
			if id.appProtocol != "" {
				port.AppProtocol = &id.appProtocol
			}
			ports = append(ports, port)
		}
		sharing[string(column)] = ports
	}
	var all []Subset
	for column, ports := range sharing {
		s := Subset{Ports: sortByHash(ports)}
		for row, state := range []byte(column) {
			switch state {
			case ready:
				s.Addresses = append(s.Addresses, t.addresses[row])
			case unready:
				s.NotReadyAddresses = append(s.NotReadyAddresses, t.addresses[row])
			case absent:
			}
		}
		slices.SortFunc(s.Addresses, byAddress)
		slices.SortFunc(s.NotReadyAddresses, byAddress)
		all = append(all, s)
	}
	return sortByHash(all)
}

// Canonical returns subsets of the same meaning as Table would arrange them.
func Canonical(subsets []Subset) []Subset {
	var t Table
	for _, s := range subsets {
		for _, a := range s.Addresses {
			t.Add(a, true, s.Ports)
		}
		for _, a := range s.NotReadyAddresses {
			t.Add(a, false, s.Ports)
		}
	}
	return t.Subsets()
}

func byAddress(a, b corev1.EndpointAddress) int {
	return cmp.Or(strings.Compare(a.IP, b.IP), cmp.Compare(idOf(a).uid, idOf(b).uid))
}

// sortByHash gives the order in which kube-controller-manager stores ports and subsets. That program rewrites any other order.
func sortByHash[T any](items []T) []T {
	if len(items) < 2 {
		return items
	}
	type hashed struct {
		item T
		sum  []byte
	}
	sorted := make([]hashed, len(items))
	for i, item := range items {
		h := fnv.New128a()
		_, _ = io.WriteString(h, dump.ForHash(item))
		sorted[i] = hashed{item, h.Sum(nil)}
	}
	slices.SortFunc(sorted, func(a, b hashed) int { return bytes.Compare(a.sum, b.sum) })
	for i := range sorted {
		items[i] = sorted[i].item
	}
	return items
}
