package static

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const v4, v6 = corev1.IPv4Protocol, corev1.IPv6Protocol

type option func(*corev1.Service)

func newService(name string, options ...option) *corev1.Service {
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}}
	s.Spec.IPFamilies = []corev1.IPFamily{v4}
	for _, apply := range options {
		apply(s)
	}
	return s
}

func showing(ip string) option {
	return func(s *corev1.Service) { s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip}} }
}

func asking(ip string) option { return func(s *corev1.Service) { s.Spec.LoadBalancerIP = ip } }

func from(pool string) option {
	return func(s *corev1.Service) { s.Annotations = map[string]string{poolAnnotation: pool} }
}

func families(policy corev1.IPFamilyPolicy, list ...corev1.IPFamily) option {
	return func(s *corev1.Service) { s.Spec.IPFamilyPolicy, s.Spec.IPFamilies = &policy, list }
}

func mustPools(t *testing.T, entries ...poolEntry) []pool {
	pools, err := checkPools(entries)
	if err != nil {
		t.Fatal(err)
	}
	return pools
}

func TestChoose(t *testing.T) {
	pools := mustPools(t, poolEntry{"four", []string{"10.0.0.1-10.0.0.3"}}, poolEntry{"both", []string{"fd00::/8", "10.1.0.0/24"}}, poolEntry{"full", []string{"255.255.255.255"}})
	const prefer, require = corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack
	for _, tt := range []struct {
		name    string
		options []option
		want    string
	}{
		{"the first free address of the first pool", nil, "[10.0.0.2]"},
		{"keeps its address", []option{showing("10.0.0.3")}, "[10.0.0.3]"},
		{"even one that is in no pool", []option{showing("10.9.9.9")}, "[10.9.9.9]"},
		{"but not an older Service's", []option{showing("10.0.0.1")}, "[10.0.0.2]"},
		{"moves to the pool that it names", []option{showing("10.0.0.3"), from("both")}, "[10.1.0.0]"},
		{"moves to the address that it asks for", []option{showing("10.0.0.3"), asking("10.1.0.7")}, "[10.1.0.7]"},
		{"both families, in its order", []option{from("both"), families(require, v6, v4)}, "[fd00:: 10.1.0.0]"},
		{"the other family comes from the same pool", []option{asking("10.1.0.7"), families(require, v4, v6)}, "[10.1.0.7 fd00::]"},
		{"a preferred family may be absent", []option{families(prefer, v6, v4)}, "[10.0.0.2]"},
		{"a required one may not", []option{families(require, v4, v6)}, "pool four has no IPv6 addresses"},
		{"nor may the only one", []option{families(prefer, v6)}, "pool four has no IPv6 addresses"},
		{"a full pool does not overflow", []option{from("full")}, "pool full is exhausted"},
		{"an unknown pool", []option{from("boht")}, `did you mean "both"`},
		{"an address in use", []option{asking("10.0.0.1")}, "in use by Service ns/a"},
		{"an address outside its pool", []option{asking("10.0.0.2"), from("both")}, "in no address pool"},
		{"an address of another family", []option{asking("fd00::1")}, "not of the Service's IP families"},
		{"no address at all", []option{asking("ten")}, `spec.loadBalancerIP: "ten" is not an IP address`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s, b := newService("z", tt.options...), newAllocations()
			b.read([]corev1.Service{*s, *newService("a", showing("10.0.0.1")), *newService("b", showing("255.255.255.255"))})
			ips, _, err := b.choose(pools, s)
			got := fmt.Sprint(ips)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, tt.want) {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}

// Services come, go and ask for addresses, statuses are written late or never, and the process restarts.
func TestNoTwoStatusesShowOneAddress(t *testing.T) {
	pools := mustPools(t, poolEntry{"p", []string{"10.0.0.0/30"}})
	for seed := range uint64(200) {
		random, b := rand.New(rand.NewPCG(seed, 0)), newAllocations()
		var stored [6]*corev1.Service
		var unwritten [len(stored)][]netip.Addr
		list := func() (services []corev1.Service) {
			for _, s := range stored {
				if s != nil {
					services = append(services, *s)
				}
			}
			return services
		}
		written := 0
		for step := range 300 {
			i := random.IntN(len(stored))
			switch s, action := stored[i], random.IntN(20); {
			case s == nil:
				stored[i] = newService(fmt.Sprint("s", step))
			case action == 0:
				b, unwritten = newAllocations(), [len(stored)][]netip.Addr{}
			case action == 1:
				stored[i], unwritten[i] = nil, nil
			case action < 4:
				// A change to the Service makes the write that is under way fail.
				s.Spec.LoadBalancerIP, unwritten[i] = []string{"", "10.0.0.1", "10.0.0.2"}[random.IntN(3)], nil
			case action < 13:
				unwritten[i], _ = b.assign(pools, s, func() ([]corev1.Service, error) { return list(), nil })
			case unwritten[i] != nil:
				s.Status.LoadBalancer = *statusOf(unwritten[i])
				written++
			}
			var inStatus []netip.Addr
			for _, s := range list() {
				for _, ip := range statusAddresses(&s) {
					if slices.Contains(inStatus, ip) || !pools[0].contains(ip) {
						t.Fatalf("seed %d, step %d: %s shows %s, which is another's or in no pool", seed, step, s.Name, ip)
					}
					inStatus = append(inStatus, ip)
				}
			}
		}
		if written == 0 {
			t.Errorf("seed %d: no address was given", seed)
		}
	}
}
