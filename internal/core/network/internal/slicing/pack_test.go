package slicing

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type backend struct {
	port  int32
	ready bool
}

func wanting(perSlice int, backends map[string]backend) Want {
	want := Want{Owner: metav1.OwnerReference{Name: "web", UID: "1", Controller: new(true)}, PerSlice: perSlice}
	for address, b := range backends {
		want.Of(discoveryv1.AddressTypeIPv4, []corev1.EndpointPort{{Name: "a", Port: b.port}, {Name: "b", Port: 9}}).
			Add(discoveryv1.Endpoint{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: &b.ready}})
	}
	if len(backends) == 0 {
		want.Of(discoveryv1.AddressTypeIPv4, nil)
	}
	return want
}

// cluster holds slices by name, as the API server would.
type cluster struct {
	slices  map[string]*discoveryv1.EndpointSlice
	created int
}

func (c *cluster) sync(want Want) (writes int) {
	plan := Pack(want, slices.Collect(maps.Values(c.slices)))
	for _, d := range plan.Slices {
		if d.Changed {
			s := want.Object(d)
			if writes++; d.Stored == nil {
				c.created++
				s.Name = fmt.Sprint("s", c.created)
			}
			c.slices[s.Name] = s
		}
	}
	for _, s := range plan.Delete {
		delete(c.slices, s.Name)
	}
	return writes + len(plan.Delete)
}

func TestPackPlacesNewEndpoints(t *testing.T) {
	tests := []struct {
		name        string
		stored      []string
		want        string
		wantSizes   []int
		wantWritten int
	}{
		{"fills the fullest slice that takes them all", []string{"a", "bc"}, "abcde", []int{1, 4}, 1},
		{"makes one slice sooner than touch two", []string{"abc", "def"}, "abcdefgh", []int{2, 3, 3}, 1},
		{"prefers a slice that changes anyway", []string{"abc", "de"}, "abcdf", []int{2, 3}, 1},
		{"never rebalances", []string{"a", "b", "c"}, "abc", []int{1, 1, 1}, 0},
		{"drops a duplicate", []string{"ab", "bc"}, "abc", []int{1, 2}, 1},
		{"keeps one empty slice", []string{"a", "b"}, "", []int{0}, 2},
	}
	of := func(letters string) Want {
		backends := map[string]backend{}
		for _, letter := range letters {
			backends[string(letter)] = backend{port: 80}
		}
		return wanting(4, backends)
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			c := cluster{slices: map[string]*discoveryv1.EndpointSlice{}}
			for _, letters := range tt.stored {
				c.slices[letters] = of(letters).Object(Pack(of(letters), nil).Slices[0])
				c.slices[letters].Name = letters
			}
			written := c.sync(of(tt.want))
			var sizes []int
			for _, s := range c.slices {
				sizes = append(sizes, len(s.Endpoints))
			}
			if slices.Sort(sizes); !slices.Equal(sizes, tt.wantSizes) || written != tt.wantWritten {
				t.Errorf("sizes %v in %d writes, want %v in %d", sizes, written, tt.wantSizes, tt.wantWritten)
			}
		})
	}
}

func TestSlicesOfAnEarlierOwnerAreReplaced(t *testing.T) {
	want := wanting(4, nil)
	old := want.Object(Pack(want, nil).Slices[0])
	want.Owner.UID = "2"
	if plan := Pack(want, []*discoveryv1.EndpointSlice{old}); len(plan.Delete) != 1 || plan.Slices[0].Stored != nil {
		t.Errorf("got %+v", plan)
	}
}

func TestPackUnderRandomChanges(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		perSlice, backends, homes := 1+random.IntN(6), map[string]backend{}, map[string]string{}
		c := cluster{slices: map[string]*discoveryv1.EndpointSlice{}}
		for step := range 30 {
			before, changes := maps.Clone(backends), 1+random.IntN(2)*random.IntN(15)
			for range changes {
				if address := fmt.Sprint(random.IntN(25)); random.IntN(3) == 0 {
					delete(backends, address)
				} else {
					backends[address] = backend{80 + random.Int32N(2), random.IntN(2) == 0}
				}
			}
			if writes := c.sync(wanting(perSlice, backends)); writes > 2*changes {
				t.Fatalf("seed %d, step %d: %d changes took %d writes", seed, step, changes, writes)
			}
			got, count := map[string]backend{}, 0
			for name, s := range c.slices {
				if len(s.Endpoints) > perSlice || len(s.Endpoints) == 0 && len(c.slices) > 1 {
					t.Fatalf("seed %d, step %d: a slice of %d endpoints", seed, step, len(s.Endpoints))
				}
				port := slices.IndexFunc(s.Ports, func(p discoveryv1.EndpointPort) bool { return *p.Name == "a" })
				for _, e := range s.Endpoints {
					address := e.Addresses[0]
					got[address], count = backend{*s.Ports[port].Port, *e.Conditions.Ready}, count+1
					if before[address].port == got[address].port && homes[address] != name {
						t.Fatalf("seed %d, step %d: %s moved", seed, step, address)
					}
					homes[address] = name
				}
				random.Shuffle(len(s.Endpoints), reflect.Swapper(s.Endpoints))
				random.Shuffle(len(s.Ports), reflect.Swapper(s.Ports))
			}
			if !maps.Equal(got, backends) || count != len(backends) || len(c.slices) == 0 {
				t.Fatalf("seed %d, step %d: slices hold %v, want %v", seed, step, got, backends)
			}
			if writes := c.sync(wanting(perSlice, backends)); writes > 0 {
				t.Fatalf("seed %d, step %d: reordered slices took %d writes", seed, step, writes)
			}
		}
	}
}
