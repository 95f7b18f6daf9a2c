package dns

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/flyball-io/flyball/internal/federation/dns/coredns"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
	"github.com/flyball-io/flyball/test/testbed"
)

// subject is a provider whose service has the zone example.com.
type subject struct {
	zone.Provider
	zoneID string
	// cloud is nil for a real etcd.
	cloud *cloud
	// seedSpecial gives a name an A record in a form that flyball does not write.
	seedSpecial func(name string)
}

func (c *cloud) subject(p zone.Provider, zoneID string) subject {
	return subject{p, zoneID, c, func(name string) {
		set := record{name: name + ".", kind: "A", ttl: 60, data: []string{"192.0.2.200"}, routed: true}
		if strings.HasPrefix(zoneID, "Z") {
			set.id = setID // Only Route 53 has set identifiers.
		}
		c.seed(set)
	}}
}

func startCoreDNS(t *testing.T) subject {
	e := startEtcd(t)
	config, err := coredns.Load(e.config)
	testbed.Must(t, err)
	provider, err := config.Connect(t.Context())
	testbed.Must(t, err)
	t.Cleanup(provider.Close)
	return subject{Provider: provider, zoneID: "1", seedSpecial: func(name string) {
		e.put(t, "/skydns/"+strings.ReplaceAll(reversed(name), ".", "/")+"x1", `{"host":"192.0.2.200"}`)
	}}
}

// domain is one test's part of the zone.
type domain struct {
	subject
	zone zone.Zone
	name string
}

func (s subject) domain(t *testing.T, label string) domain {
	t.Helper()
	zones, err := s.Zones(t.Context())
	testbed.Must(t, err)
	z, err := zone.Choose(zones, s.zoneID, "example.com.")
	testbed.Must(t, err)
	return domain{s, z, label + ".example.com"}
}

func (d domain) set(label string, t zone.Type, values ...string) *zone.Set {
	return &zone.Set{Name: label + "." + d.name, Type: t, TTL: 180, Values: values}
}

func create(s *zone.Set) zone.Step { return zone.Step{New: s} }
func remove(s *zone.Set) zone.Step { return zone.Step{Old: s} }

func (d domain) apply(t *testing.T, steps ...zone.Step) {
	t.Helper()
	testbed.Must(t, d.Apply(t.Context(), d.zone, steps))
}

func (d domain) conflicts(t *testing.T, steps ...zone.Step) {
	t.Helper()
	if err := d.Apply(t.Context(), d.zone, steps); !errors.Is(err, zone.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
}

func line(s zone.Set) string {
	return fmt.Sprintf("%s %d %s %s", s.Name, s.TTL, s.Type, strings.Join(slices.Sorted(slices.Values(s.Values)), " "))
}

// holds checks the whole of the domain, and returns the sets as they were listed.
func (d domain) holds(t *testing.T, sets ...*zone.Set) []zone.Set {
	t.Helper()
	listed, err := d.List(t.Context(), d.zone, d.name)
	testbed.Must(t, err)
	var got, want []string
	for _, s := range listed {
		got = append(got, line(s))
	}
	for _, s := range sets {
		want = append(want, line(*s))
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("sets (-want +got):\n%s", diff)
	}
	return listed
}

var clouds = map[string]func(*testing.T, network) subject{"aws-route53": startRoute53, "azure-azuredns": startAzure, "google-clouddns": startCloudDNS}

// onClouds runs the test on each cloud's server, by the clock of a synctest bubble.
func onClouds(t *testing.T, test func(*testing.T, subject)) {
	for name, start := range clouds {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, start(t, inMemory)) })
		})
	}
}

func TestProviders(t *testing.T) {
	coreDNS := startCoreDNS(t)
	for label, test := range map[string]func(*testing.T, domain){
		"life": testLife, "stale": testStale, "taken": testTaken, "special": testSpecial,
		"neighbours": testNeighbours, "largest": testLargest, "many": testMany, "creation": testZoneCreation,
	} {
		t.Run(label, func(t *testing.T) {
			t.Run("coredns", func(t *testing.T) { test(t, coreDNS.domain(t, label)) })
			onClouds(t, func(t *testing.T, s subject) { test(t, s.domain(t, label)) })
		})
	}
}

// testLife takes as Old both what Apply returned and what List did.
func testLife(t *testing.T, d domain) {
	mark, a, aaaa := d.set("_flyball-a.web", zone.TXT, "heritage=flyball,owner=x"), d.set("web", zone.A, "192.0.2.2", "192.0.2.1"), d.set("web", zone.AAAA, "2001:db8::1")
	d.apply(t, create(mark), create(a), create(aaaa))
	d.holds(t, mark, a, aaaa)
	moved := d.set("web", zone.A, "192.0.2.2", "192.0.2.3")
	d.apply(t, zone.Step{Old: a, New: moved})
	d.holds(t, mark, moved, aaaa)
	cname := d.set("web", zone.CNAME, "up.example.com")
	d.apply(t, remove(moved), remove(aaaa), create(cname))
	var steps []zone.Step
	for _, s := range d.holds(t, mark, cname) {
		steps = append(steps, remove(&s))
	}
	d.apply(t, append(steps, create(a))...)
	d.holds(t, a)
}

func testStale(t *testing.T, d domain) {
	old, theirs := d.set("web", zone.A, "192.0.2.1"), d.set("web", zone.A, "192.0.2.1", "192.0.2.2")
	d.apply(t, create(old))
	d.apply(t, zone.Step{Old: old, New: theirs})
	d.conflicts(t, zone.Step{Old: old, New: d.set("web", zone.A, "192.0.2.3")})
	d.conflicts(t, remove(old))
	d.holds(t, theirs)
	d.apply(t, remove(theirs))
	d.conflicts(t, zone.Step{Old: theirs, New: old})
	d.holds(t)
}

func testTaken(t *testing.T, d domain) {
	a, cname := d.set("a", zone.A, "192.0.2.1"), d.set("c", zone.CNAME, "up.example.com")
	d.apply(t, create(a), create(cname))
	for _, s := range []*zone.Set{d.set("a", zone.A, "192.0.2.2"), d.set("a", zone.CNAME, "up.example.com"), d.set("c", zone.A, "192.0.2.2")} {
		d.conflicts(t, create(d.set("_mark", zone.TXT, "mine")), create(s))
		d.holds(t, a, cname)
	}
}

func testSpecial(t *testing.T, d domain) {
	d.seedSpecial("web." + d.name)
	d.conflicts(t, create(d.set("web", zone.A, "192.0.2.1")))
	listed, err := d.List(t.Context(), d.zone, d.name)
	testbed.Must(t, err)
	if !slices.ContainsFunc(listed, func(s zone.Set) bool { return s.Name == "web."+d.name && s.Type == zone.A }) || slices.ContainsFunc(listed, func(s zone.Set) bool { return !s.Special }) {
		t.Errorf("got %+v, want a special A set", listed)
	}
}

func testNeighbours(t *testing.T, d domain) {
	var inside []*zone.Set
	for _, label := range []string{"web", "web2", "web-2", "deep.web"} {
		inside = append(inside, d.set(label, zone.A, "192.0.2.1"))
		d.apply(t, create(inside[len(inside)-1]))
	}
	for _, name := range []string{d.name, "web.neighbours2.example.com", "web.neighbours-2.example.com", "web.xneighbours.example.com"} {
		d.apply(t, create(&zone.Set{Name: name, Type: zone.A, TTL: 60, Values: []string{"192.0.2.1"}}))
	}
	d.apply(t, remove(inside[0]))
	d.holds(t, inside[1:]...)
	whole, err := d.List(t.Context(), d.zone, d.zone.Name)
	testbed.Must(t, err)
	if !slices.ContainsFunc(whole, inside[1].Same) || slices.ContainsFunc(whole, func(s zone.Set) bool { return s.Name == d.zone.Name }) {
		t.Error("a listing of the whole zone lacks a set, or has the apex")
	}
}

func testLargest(t *testing.T, d domain) {
	sized := func(n, generation int) (a, aaaa *zone.Set) {
		a, aaaa = d.set("web", zone.A), d.set("web", zone.AAAA)
		for i := range n {
			a.Values = append(a.Values, fmt.Sprintf("198.%d.%d.%d", 100+generation, 100+i/100, 100+i%100))
			aaaa.Values = append(aaaa.Values, fmt.Sprintf("2001:1db8:ffff:ffff:ffff:ffff:%x:%x", 0x1000+generation, 0x1000+i))
		}
		return a, aaaa
	}
	a, aaaa := sized(d.Limits().Values, 0)
	d.apply(t, create(a), create(aaaa))
	nextA, nextAAAA := sized(d.Limits().Values, 1)
	d.apply(t, zone.Step{Old: a, New: nextA}, zone.Step{Old: aaaa, New: nextAAAA})
	tooMany, _ := sized(401, 2)
	if d.Apply(t.Context(), d.zone, []zone.Step{{Old: nextA, New: tooMany}}) == nil {
		t.Error("the server has no limit")
	}
	d.holds(t, nextA, nextAAAA)
}

// testMany goes past every service's page size and rate.
func testMany(t *testing.T, d domain) {
	var sets []*zone.Set
	var writers errgroup.Group
	writers.SetLimit(d.Limits().Writers)
	for i := range 510 {
		a, aaaa := d.set(fmt.Sprint("web-", i), zone.A, "192.0.2.1"), d.set(fmt.Sprint("web-", i), zone.AAAA, "2001:db8::1")
		sets = append(sets, a, aaaa)
		writers.Go(func() error { return d.Apply(t.Context(), d.zone, []zone.Step{create(a), create(aaaa)}) })
	}
	testbed.Must(t, writers.Wait())
	// With this one a page ends between two sets of one name.
	sets = append(sets, d.set("first", zone.A, "192.0.2.1"))
	d.apply(t, create(sets[len(sets)-1]))
	if d.cloud == nil {
		d.holds(t, sets...)
		return
	}
	before := d.cloud.counted()
	testbed.Must(t, testbed.Equal("throttled requests", before.throttled, 0))
	time.Sleep(time.Minute) // On the simulated clock. The other client then gets all of each allowance.
	d.cloud.crowd()
	d.holds(t, sets...)
	if after := d.cloud.counted(); after.throttled == 0 || after.continued == before.continued {
		t.Errorf("with another client, the server's counts went from %+v to %+v", before, after)
	}
}

func testZoneCreation(t *testing.T, d domain) {
	name := "1" + strings.Repeat("x", 60) + ".example.net"
	made, err := d.Create(t.Context(), name)
	if d.cloud == nil {
		if err == nil {
			t.Error("a zone of CoreDNS was created")
		}
		return
	}
	testbed.Must(t, err)
	zones, err := d.Zones(t.Context())
	testbed.Must(t, err)
	found, err := zone.Choose(zones, "", name)
	testbed.Must(t, errors.Join(err, testbed.Equal("zone", found, made)))
	d.zone, d.name = made, name
	a := d.set("web", zone.A, "192.0.2.1")
	d.apply(t, create(a))
	d.holds(t, a)
}
