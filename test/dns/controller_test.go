package dns

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

func worldOnEtcd(t *testing.T) (*world, etcd) {
	e := startEtcd(t)
	provider, err := dns.Settings{Provider: "coredns", ProviderConfig: e.config}.Connect(t.Context())
	testbed.Must(t, err)
	t.Cleanup(provider.Close)
	return newWorld(t, provider), e
}

func path(name string) string { return "/skydns/" + strings.ReplaceAll(reversed(name), ".", "/") }

func TestController(t *testing.T) {
	w, e := worldOnEtcd(t)
	w.flyball = w.hub.Run(t, w.controller())
	for name, test := range map[string]func(*testing.T, service, etcd){
		"names follow the healthy members":        testFailOver,
		"the stored format, and drift":            testFormat,
		"another writer's record is left alone":   testForeign,
		"a refused name holds up no other":        testRefused,
		"host names are resolved again":           testHosts,
		"a malformed annotation changes nothing":  testMalformed,
		"names follow a Cluster, and go with it":  testClusters,
		"a wildcard label is refused":             testWildcards,
		"a Service that opts out loses its names": testOptOut,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, w.service(t), e)
		})
	}
}

func testFailOver(t *testing.T, s service, _ etcd) {
	s.serve(t, "a 192.0.2.1", "b 192.0.2.2 2001:db8::2")
	s.await(t, "P A 192.0.2.1 192.0.2.2", "P AAAA 2001:db8::2", "P.eu A 192.0.2.1", "P.eu-1.eu A 192.0.2.1",
		"P.us A 192.0.2.2", "P.us AAAA 2001:db8::2", "P.us-1.us A 192.0.2.2", "P.us-1.us AAAA 2001:db8::2")
	s.patch(t, `{"metadata":{"labels":{"unrelated":"change"}}}`)
	s.awaitReadings(t)
	provider, hub := s.writes()
	testbed.Must(t, errors.Join(testbed.Equal("changes, one for each name", provider, 5), testbed.Equal("writes to the hub, for the finalizer", hub, 1)))

	s.serve(t, "a 192.0.2.1", "b")
	s.await(t, append(inEU("192.0.2.1"), "P.us CNAME P", "P.us-1.us CNAME P.us")...)
	s.serve(t, "a", "b")
	s.await(t, "P.eu CNAME P", "P.eu-1.eu CNAME P.eu", "P.us CNAME P", "P.us-1.us CNAME P.us")
	s.serve(t, "a 192.0.2.1")
	s.await(t, inEU("192.0.2.1")...)
	s.delete(t)
	s.awaitGone(t)
	testbed.Must(t, s.has(t))
}

func testFormat(t *testing.T, s service, e etcd) {
	s.serve(t, "a 192.0.2.10")
	s.await(t, inEU("192.0.2.10")...)
	system, err := s.hub.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	testbed.Must(t, err)
	marks, err := s.provider.List(t.Context(), zone.Zone{}, s.name("P"))
	testbed.Must(t, errors.Join(err, testbed.Equal("marks", len(marks), 1)))
	testbed.Must(t, testbed.Equal("mark", line(marks[0]), fmt.Sprintf("_flyball-a.%s 180 TXT heritage=flyball,owner=%s", s.name("P"), system.UID)))
	key, value := path(s.name("P"))+"3baef438", fmt.Sprintf(`{"host":"192.0.2.10","ttl":180,"group":%q}`, s.name("P"))
	testbed.Must(t, testbed.Equal(key, e.value(t, key), value))

	e.put(t, key, strings.Replace(value, "180", "5", 1))
	s.await(t, inEU("192.0.2.10")...)
	_, err = e.Delete(t.Context(), key)
	testbed.Must(t, err)
	s.await(t, inEU("192.0.2.10")...)
}

func testForeign(t *testing.T, s service, e etcd) {
	const theirs = `{"host":"203.0.113.1"}`
	before, after := path(s.name("P.eu"))+"x1", path(s.name("P"))+"x1"
	e.put(t, before, theirs)
	s.serve(t, "a 192.0.2.1")
	s.await(t, "P A 192.0.2.1", "P.eu-1.eu A 192.0.2.1")
	s.hub.AwaitEvent(t, s.ns, "web", "DNSIncomplete", s.name("P.eu")+" is not this hub's")
	s.flyball.AwaitProblem(t, s.name("P.eu"))
	e.put(t, after, theirs)
	s.delete(t)
	s.awaitGone(t)
	testbed.Must(t, errors.Join(s.has(t), testbed.Equal("theirs", e.value(t, before)+e.value(t, after), theirs+theirs)))
}

func testRefused(t *testing.T, s service, _ etcd) {
	refuse := func(on bool) { s.locked(func() { s.refused[s.name("P")] = on }) }
	refuse(true)
	s.serve(t, "a 192.0.2.1")
	s.await(t, inEU("192.0.2.1")[1:]...)
	s.hub.AwaitEvent(t, s.ns, "web", "DNSIncomplete", s.name("P")+" cannot be changed: access denied")
	refuse(false)
	s.await(t, inEU("192.0.2.1")...)

	refuse(true)
	s.delete(t)
	s.await(t, "P A 192.0.2.1")
	s.awaitReadings(t)
	testbed.Must(t, testbed.Equal("gone before its records", s.get(t) == nil, false))
	refuse(false)
	s.awaitGone(t)
	testbed.Must(t, s.has(t))
}

func testHosts(t *testing.T, s service, _ etcd) {
	host := s.ns + ".lb.test"
	answer := func(address string) { s.locked(func() { s.hosts[host+"."] = address }) }
	answer("192.0.2.1")
	s.serve(t, "a "+host)
	s.await(t, inEU("192.0.2.1")...)
	answer("192.0.2.2")
	s.await(t, inEU("192.0.2.2")...)
	answer("")
	s.hub.AwaitEvent(t, s.ns, "web", "DNSIncomplete", "the lookup fails")
	testbed.Must(t, s.has(t, inEU("192.0.2.2")...))
	s.locked(func() { delete(s.hosts, host+".") })
	s.await(t, "P.eu CNAME P", "P.eu-1.eu CNAME P.eu")
}

func testMalformed(t *testing.T, s service, _ etcd) {
	s.serve(t, "a 192.0.2.1")
	s.await(t, inEU("192.0.2.1")...)
	s.annotate(t, `{"items":`)
	s.hub.AwaitEvent(t, s.ns, "web", "DNSIncomplete", "service-ingresses cannot be read")
	testbed.Must(t, s.has(t, inEU("192.0.2.1")...))
	s.delete(t)
	s.awaitGone(t)
	testbed.Must(t, s.has(t))
}

func testClusters(t *testing.T, s service, _ etcd) {
	s.place(t, "c", "ap", "AP_1")
	s.serve(t, "c 192.0.2.3")
	s.await(t, "P A 192.0.2.3", "P.ap A 192.0.2.3")
	s.hub.AwaitEvent(t, s.ns, "web", "DNSIncomplete", `"ap_1" is not a DNS label`)
	s.place(t, "c", "sa", "sa-1")
	s.await(t, "P A 192.0.2.3", "P.sa A 192.0.2.3", "P.sa-1.sa A 192.0.2.3")
	testbed.Must(t, s.hub.Dynamic.Resource(member.Cluster.Source().GroupVersionResource).Delete(t.Context(), "c", metav1.DeleteOptions{}))
	s.await(t)
}

func testWildcards(t *testing.T, s service, _ etcd) {
	s.place(t, "d", "af", "ANY")
	s.serve(t, "d 192.0.2.4")
	s.await(t, "P A 192.0.2.4", "P.af A 192.0.2.4")
	s.hub.AwaitEvent(t, s.ns, "web", "DNSIncomplete", s.name("P.any.af")+` is not written, because the provider reads the label "any" as a wildcard`)
	s.place(t, "d", "any", "af-1")
	s.await(t, "P A 192.0.2.4")
	s.hub.AwaitEvent(t, s.ns, "web", "DNSIncomplete", s.name("P.any")+" is not written")

	s.hub.Apply(t, s.ns, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: any, annotations: {%s: %q}}, spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}}`,
		v1alpha1.ServiceIngressesAnnotation, ingresses("a 192.0.2.1")))
	s.hub.AwaitEvent(t, s.ns, "any", "DNSIncomplete", "any."+s.ns+".fed.svc.example.com is not written")
	s.awaitReadings(t)
	testbed.Must(t, s.has(t, "P A 192.0.2.4"))
}

func testOptOut(t *testing.T, s service, _ etcd) {
	s.serve(t, "a 192.0.2.1")
	s.await(t, inEU("192.0.2.1")...)
	s.patch(t, `{"metadata":{"annotations":null}}`)
	testbed.Eventually(t, func() error {
		return testbed.Equal("finalizer", slices.Contains(s.get(t).Finalizers, dns.Finalizer), false)
	})
	testbed.Must(t, s.has(t))
}

// With an hour between readings, all that happens here follows from a start or a failed change.
func TestRestart(t *testing.T) {
	w, e := worldOnEtcd(t)
	w.settings.RefreshPeriod.Duration = time.Hour
	w.flyball = w.hub.Run(t, w.controller())
	settled, deleted, forced, raced := w.service(t), w.service(t), w.service(t), w.service(t)
	for _, s := range []service{settled, deleted, forced} {
		s.serve(t, "a 192.0.2.1")
		s.await(t, inEU("192.0.2.1")...)
	}
	e.put(t, path(raced.name("P"))+"x1", `{"host":"203.0.113.1"}`)
	raced.serve(t, "a 192.0.2.1")
	w.hub.AwaitEvent(t, raced.ns, "web", "DNSIncomplete", "is not this hub's")
	testbed.Must(t, raced.has(t, inEU("192.0.2.1")[1:]...))
	w.flyball.Stop()

	deleted.delete(t)
	forced.patch(t, `{"metadata":{"finalizers":null}}`)
	forced.delete(t)
	w.attempts = nil
	w.flyball = w.hub.Run(t, w.controller())
	deleted.awaitGone(t)
	forced.await(t)
	w.flyball.AwaitQuiet(t, settled.ns)
	provider, hub := settled.writes()
	testbed.Must(t, errors.Join(deleted.has(t), settled.has(t, inEU("192.0.2.1")...), testbed.Equal("writes for a settled Service", provider+hub, 0)))
	w.flyball.Stop()

	w.settings.Owner = "another-hub"
	w.flyball = w.hub.Run(t, w.controller())
	settled.delete(t)
	settled.awaitGone(t)
	testbed.Must(t, settled.has(t, inEU("192.0.2.1")...))
}

func TestADryPassChangesNothingAndARealOneCreatesTheZone(t *testing.T) {
	w := newWorld(t, startRoute53(t, loopback).Provider)
	w.settings.ZoneName = "example.net"
	s := w.service(t)
	s.serve(t, "a 192.0.2.1")
	options := loop.Options{Slice: testbed.SliceOf(w.controller())}
	options.REST = w.hub.Grant(t, options.Needs())
	engine, err := loop.New(t.Context(), options)
	testbed.Must(t, err)
	forecasts, err := engine.Check(t.Context())
	testbed.Must(t, err)
	var writes []string
	for _, write := range forecasts[0].Writes {
		writes = append(writes, write.Verb+" "+write.Name)
	}
	if !slices.Contains(writes, "create DNS zone example.net") || !slices.Contains(writes, "create DNS name "+s.name("P.eu")) {
		t.Errorf("the forecast is %q", writes)
	}
	zones, err := w.provider.Zones(t.Context())
	testbed.Must(t, err)
	if _, err := zone.Choose(zones, "", "example.net"); err == nil || len(w.attempts) > 0 || len(s.get(t).Finalizers) > 0 {
		t.Errorf("a dry pass made the zone or changed something: %q", w.attempts)
	}

	w.flyball = w.hub.Run(t, w.controller())
	s.await(t, inEU("192.0.2.1")...)
	s.serve(t, "a")
	s.await(t, "P.eu CNAME P", "P.eu-1.eu CNAME P.eu")
}

// The records are spelt out as the last release stored them.
func TestStoredRecordsStayOwned(t *testing.T) {
	route53 := startRoute53(t, loopback)
	w := newWorld(t, route53.Provider)
	w.settings.Owner = "hub-1"
	s := w.service(t)
	s.serve(t, "a 192.0.2.1", "b")
	for _, stored := range [][3]string{
		{"P", "A", "192.0.2.1"}, {"P.eu", "A", "192.0.2.1"}, {"P.eu-1.eu", "A", "192.0.2.1"},
		{"P.us", "CNAME", s.name("P") + "."}, {"P.us-1.us", "CNAME", s.name("P.us") + "."},
	} {
		name, kind := s.name(stored[0])+".", stored[1]
		route53.cloud.seed(record{name: name, kind: kind, ttl: 180, data: stored[2:]})
		route53.cloud.seed(record{name: "_flyball-" + strings.ToLower(kind) + "." + name, kind: "TXT", ttl: 180, data: []string{`"heritage=flyball,owner=hub-1"`}})
	}
	w.flyball = w.hub.Run(t, w.controller())
	s.awaitReadings(t)
	provider, _ := s.writes()
	testbed.Must(t, testbed.Equal("changes", provider, 0))
	s.serve(t, "a", "b 192.0.2.2")
	s.await(t, "P A 192.0.2.2", "P.eu CNAME P", "P.eu-1.eu CNAME P.eu", "P.us A 192.0.2.2", "P.us-1.us A 192.0.2.2")
}

func TestAServiceOutlastsChangesThatAreThrottled(t *testing.T) {
	route53 := startRoute53(t, loopback)
	w := newWorld(t, route53.Provider)
	w.settings.RefreshPeriod.Duration = time.Hour
	w.flyball = w.hub.Run(t, w.controller())
	s := w.service(t)
	s.serve(t, "a 192.0.2.1")
	s.await(t, inEU("192.0.2.1")...)
	route53.cloud.locked(func() { route53.cloud.rates["batches"] = &allowance{period: time.Hour} })
	s.delete(t)
	w.flyball.AwaitProblem(t, "DNS changes: they wait, because the provider throttles requests")
	testbed.Must(t, testbed.Equal("gone before its records", s.get(t) == nil, false))
	route53.cloud.locked(func() { delete(route53.cloud.rates, "batches") })
	s.awaitGone(t)
	testbed.Must(t, s.has(t))
}

func TestAMissingZoneIsNamed(t *testing.T) {
	w := newWorld(t, startRoute53(t, loopback).Provider)
	w.settings.ZoneID = "Z999"
	p := testbed.NewProcess(t)
	w.hub.Start(t, p, loop.Options{Slice: testbed.SliceOf(w.controller())})
	p.AwaitProblem(t, `--zone-id="Z999": the provider has no such zone`)
}
