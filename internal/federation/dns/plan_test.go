package dns

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

var (
	web     = loop.Key{Namespace: "shop", Name: "web"}
	example = layout{federation: "fed", suffix: "example.com", maxValues: 3}
	short   = strings.NewReplacer("web.shop.fed.svc", "P", ".example.com", "")
)

func ips(list string) (addresses []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	return addresses
}

func at(region, zones, addresses string) memberAddresses {
	return memberAddresses{cluster: "m", region: region, zones: strings.Fields(zones), addresses: ips(addresses)}
}

func show(s zone.Set) string {
	return short.Replace(fmt.Sprintf("%s %s %s", s.Name, s.Type, strings.Join(s.Values, " ")))
}

func lines(desired map[string]desiredName) (all []string) {
	for name, w := range desired {
		if w.hold {
			all = append(all, short.Replace(name)+" held")
		}
		for _, s := range w.sets {
			all = append(all, show(s))
		}
	}
	slices.Sort(all)
	return all
}

func TestPlan(t *testing.T) {
	unresolved := at("us", "", "")
	unresolved.unresolved = true
	for _, tt := range []struct {
		name    string
		members []memberAddresses
		want    []string
		problem string
	}{
		{name: "no member, no name"},
		{"every zone of a member gets a name", []memberAddresses{at("eu", "a b", "192.0.2.1")},
			[]string{"P A 192.0.2.1", "P.a.eu A 192.0.2.1", "P.b.eu A 192.0.2.1", "P.eu A 192.0.2.1"}, ""},
		{"a zone falls back to its region", []memberAddresses{at("eu", "a", ""), at("eu", "b", "192.0.2.2")},
			[]string{"P A 192.0.2.2", "P.a.eu CNAME P.eu", "P.b.eu A 192.0.2.2", "P.eu A 192.0.2.2"}, ""},
		{"a region falls back to the global name", []memberAddresses{at("eu", "a", ""), at("us", "", "192.0.2.2")},
			[]string{"P A 192.0.2.2", "P.a.eu CNAME P.eu", "P.eu CNAME P", "P.us A 192.0.2.2"}, ""},
		{"with none healthy there is no global name", []memberAddresses{at("eu", "a", "")}, []string{"P.a.eu CNAME P.eu", "P.eu CNAME P"}, ""},
		{"one healthy member keeps a shared zone", []memberAddresses{at("eu", "a", ""), at("eu", "a", "192.0.2.2")},
			[]string{"P A 192.0.2.2", "P.a.eu A 192.0.2.2", "P.eu A 192.0.2.2"}, ""},
		{"without a region only the global name", []memberAddresses{at("", "a", "192.0.2.1")}, []string{"P A 192.0.2.1"}, ""},
		{"families apart, sorted and distinct", []memberAddresses{at("", "", "192.0.2.2 2001:DB8::1"), at("", "", "192.0.2.2 192.0.2.1")},
			[]string{"P A 192.0.2.1 192.0.2.2", "P AAAA 2001:db8::1"}, ""},
		{"case does not tell places apart", []memberAddresses{at("EU", "", "192.0.2.1"), at("eu", "", "192.0.2.2")},
			[]string{"P A 192.0.2.1 192.0.2.2", "P.eu A 192.0.2.1 192.0.2.2"}, ""},
		{"a bad zone costs only its own name", []memberAddresses{at("eu", "a.b c", "192.0.2.1")},
			[]string{"P A 192.0.2.1", "P.c.eu A 192.0.2.1", "P.eu A 192.0.2.1"}, `"a.b" is not a DNS label`},
		{"a bad region still serves the global name", []memberAddresses{at("e_u", "a", "192.0.2.1")}, []string{"P A 192.0.2.1"}, `"e_u" is not a DNS label`},
		{"a cut list keeps every member", []memberAddresses{at("", "", "192.0.2.1 192.0.2.2 192.0.2.3"), at("", "", "192.0.2.9")},
			[]string{"P A 192.0.2.1 192.0.2.2 192.0.2.9"}, "only 3 of its 4 A records"},
		{"an unresolved host holds only the names that depend on it alone", []memberAddresses{unresolved, at("eu", "", "192.0.2.1")},
			[]string{"P A 192.0.2.1", "P.eu A 192.0.2.1", "P.us held"}, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			desired, problems := example.plan(web, tt.members)
			if diff := cmp.Diff(tt.want, lines(desired)); diff != "" {
				t.Errorf("records (-want +got):\n%s", diff)
			}
			if got := strings.Join(problems, "; "); !strings.Contains(got, tt.problem) || (got == "") != (tt.problem == "") {
				t.Errorf("problems: got %q, want %q", got, tt.problem)
			}
		})
	}
}

func TestAWildcardLabelIsRefusedWhereverItIs(t *testing.T) {
	for _, tt := range []struct {
		name, service, namespace, federation, zone, region, suffix string
		// names is how many of the three are left.
		names int
	}{
		{"Service", "any", "shop", "fed", "a", "eu", "example.com", 0},
		{"namespace", "web", "any", "fed", "a", "eu", "example.com", 0},
		{"federation", "web", "shop", "any", "a", "eu", "example.com", 0},
		{"suffix", "web", "shop", "fed", "a", "eu", "dns.any.com", 0},
		{"region", "web", "shop", "fed", "a", "Any", "example.com", 1},
		{"zone", "web", "shop", "fed", "ANY", "eu", "example.com", 2},
		{"an asterisk", "web", "shop", "fed", "*", "eu", "example.com", 2},
		{"only a part of a label", "anyone", "company", "any-fed", "any1", "germany", "many.com", 3},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := layout{federation: tt.federation, suffix: tt.suffix, maxValues: 3, wildcards: []string{"any", "*"}}
			key, members := loop.Key{Namespace: tt.namespace, Name: tt.service}, []memberAddresses{at(tt.region, tt.zone, "192.0.2.1")}
			desired, problems := l.plan(key, members)
			if len(desired) != tt.names || len(problems) != min(3-tt.names, 1) {
				t.Errorf("got %q, with the problems %q", lines(desired), problems)
			}
			l.wildcards = nil
			if desired, _ := l.plan(key, members); len(desired) != 3 && tt.zone != "*" {
				t.Errorf("a provider without wildcards gets only %q", lines(desired))
			}
		})
	}
}

func TestLongestNameLeavesRoomForItsMark(t *testing.T) {
	label := strings.Repeat("x", 63)
	key := loop.Key{Namespace: label, Name: label}
	desired, problems := example.plan(key, []memberAddresses{at(label, label[:26]+" "+label[:27], "")})
	var lengths []int
	for name := range desired {
		lengths = append(lengths, len(markName(name, zone.CNAME)))
	}
	if slices.Max(lengths) != 253 || len(problems) != 1 {
		t.Errorf("marks have the lengths %v, with the problems %q", lengths, problems)
	}
}

func TestEveryNameLeadsToAHealthyAddressInAnyOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var members []memberAddresses
		var healthy []string
		for i := range r.IntN(6) {
			s := at([]string{"", "eu", "us"}[r.IntN(3)], []string{"", "a", "a b"}[r.IntN(3)], "")
			for j := range r.IntN(3) {
				healthy = append(healthy, fmt.Sprintf("192.0.%d.%d", i, j))
				s.addresses = append(s.addresses, ips(healthy[len(healthy)-1])...)
			}
			members = append(members, s)
		}
		desired, _ := example.plan(web, members)
		for name, w := range desired {
			for len(w.sets) == 1 && w.sets[0].Type == zone.CNAME {
				w = desired[w.sets[0].Values[0]]
			}
			if key, _ := serviceOf(name); key != web || (len(w.sets) == 0) != (len(healthy) == 0) ||
				len(w.sets) > 0 && slices.ContainsFunc(w.sets[0].Values, func(v string) bool { return !slices.Contains(healthy, v) }) {
				t.Fatalf("%s leads to %v for %+v", name, w.sets, members)
			}
		}
		r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		if again, _ := example.plan(web, members); !maps.EqualFunc(desired, again, func(a, b desiredName) bool { return slices.EqualFunc(a.sets, b.sets, zone.Set.Same) }) {
			t.Fatalf("the order of %+v matters", members)
		}
	}
}

func TestSiteOf(t *testing.T) {
	now, failed := time.Now(), errors.New("timeout")
	found := lookup{}.after(ips("::ffff:192.0.2.7"), nil, now)
	host := corev1.LoadBalancerIngress{Hostname: "lb.example"}
	for _, tt := range []struct {
		name   string
		item   corev1.LoadBalancerIngress
		lookup lookup
		want   string
	}{
		{"a host is resolved", host, found, "[192.0.2.7] unsure=false problems=0"},
		{"an address outranks a host", corev1.LoadBalancerIngress{IP: "192.0.2.1", Hostname: "lb.example"}, found, "[192.0.2.1] unsure=false problems=0"},
		{"a failing resolver keeps the last answer", host, found.after(nil, failed, now), "[192.0.2.7] unsure=false problems=1"},
		{"a host that is gone has no address", host, found.after(nil, &net.DNSError{IsNotFound: true}, now), "[] unsure=false problems=1"},
		{"no answer yet", host, lookup{}.after(nil, failed, now), "[] unsure=true problems=1"},
		{"not an address", corev1.LoadBalancerIngress{IP: "192.0.2"}, lookup{}, "[] unsure=false problems=1"},
		{"a scoped address", corev1.LoadBalancerIngress{IP: "fe80::1%eth0"}, lookup{}, "[] unsure=false problems=1"},
	} {
		s, problems := addressesIn(balancer{Items: []corev1.LoadBalancerIngress{tt.item}}, v1alpha1.ClusterStatus{}, map[string]lookup{"lb.example": tt.lookup})
		if got := fmt.Sprintf("%v unsure=%t problems=%d", s.addresses, s.unresolved, len(problems)); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}
