package subsets

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPortsAreInTheIncumbentsOrder(t *testing.T) {
	var ports []corev1.EndpointPort
	for i := range int32(7) {
		ports = append(ports, corev1.EndpointPort{Name: fmt.Sprint("p", i), Port: 80 + i, Protocol: corev1.ProtocolTCP})
	}
	var table Table
	table.Add(corev1.EndpointAddress{IP: "10.0.0.1"}, true, ports)
	var got []int32
	for _, p := range table.Subsets()[0].Ports {
		got = append(got, p.Port)
	}
	// As kube-controller-manager 1.37.2 stored them.
	if want := []int32{84, 85, 82, 86, 81, 80, 83}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSubsetsKeepTheirMeaningInAnyOrder(t *testing.T) {
	type fact struct {
		ip   string
		port int32
	}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		want := map[fact]bool{}
		var parts []Subset
		for range random.IntN(20) {
			f, isReady := fact{fmt.Sprint("10.0.0.", random.IntN(5)), 1 + random.Int32N(4)}, random.IntN(4) > 0
			was, seen := want[f]
			want[f] = isReady && (was || !seen)
			part := Subset{Ports: []corev1.EndpointPort{{Port: f.port}}, Addresses: []corev1.EndpointAddress{{IP: f.ip}}}
			if !isReady {
				part.Addresses, part.NotReadyAddresses = nil, part.Addresses
			}
			parts = append(parts, part)
		}
		packed, got := Canonical(parts), map[fact]bool{}
		for _, s := range packed {
			for _, p := range s.Ports {
				for i, a := range slices.Concat(s.Addresses, s.NotReadyAddresses) {
					got[fact{a.IP, p.Port}] = i < len(s.Addresses)
				}
			}
		}
		random.Shuffle(len(parts), reflect.Swapper(parts))
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(Canonical(parts), packed) || !reflect.DeepEqual(Canonical(packed), packed) {
			t.Fatalf("seed %d: %v became %v", seed, parts, packed)
		}
	}
}
