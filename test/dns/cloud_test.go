package dns

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// record is a set as a cloud holds it. Its name ends in a dot.
type record struct {
	name, kind string
	ttl        int64
	data       []string
	// routed marks an alias or a set with a routing policy, and id tells those of one name and type apart.
	routed bool
	id     string
	etag   string
	meta   map[string]string
}

func reversed(name string) string {
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".") + "."
}

// key sorts records as Route 53 does.
func (r record) key() string { return reversed(r.name) + "\x00" + r.kind + "\x00" + r.id }

func (r record) matches(other record) bool {
	return r.ttl == other.ttl && r.routed == other.routed && slices.Equal(slices.Sorted(slices.Values(r.data)), slices.Sorted(slices.Values(other.data)))
}

type records map[string]record

func (rs records) sorted() []record {
	var all []record
	for _, key := range slices.Sorted(maps.Keys(rs)) {
		all = append(all, rs[key])
	}
	return all
}

// setID is the id of every routed record that has one.
const setID = "blue"

// has reports whether the name has a set of one of the types, in any form.
func (rs records) has(name string, kinds ...string) bool {
	return slices.ContainsFunc(kinds, func(kind string) bool {
		_, plain := rs[record{name: name, kind: kind}.key()]
		_, routed := rs[record{name: name, kind: kind, id: setID}.key()]
		return plain || routed
	})
}

// clashes reports whether adding the record would have a CNAME share its name.
func (rs records) clashes(r record) bool {
	if r.kind == "CNAME" {
		return rs.has(r.name, "A", "AAAA", "TXT", "NS")
	}
	return rs.has(r.name, "CNAME")
}

type hostedZone struct {
	name, handle string
	records      records
}

// cloud is what the three servers share. It serves one request at a time.
type cloud struct {
	mu    sync.Mutex
	zones []*hostedZone
	// rates has the limit of each kind of operation that has one.
	rates map[string]*allowance
	// denied has the names that the credentials may not change. The refusal does not say which it was.
	denied map[string]bool
	// changed, if set, sees the zone after each change.
	changed func(records)
	counts
}

type counts struct {
	// writes counts the requests that changed a set, throttled those that came too soon, and continued the pages that were not the last.
	writes, throttled, continued int
}

// newCloud has more zones than fit a page of the default size, with example.com last.
func newCloud(rates map[string]*allowance) *cloud {
	c := &cloud{rates: rates, denied: map[string]bool{}}
	for i := range otherZones {
		c.addZone(fmt.Sprintf("zone-%d.test.", i), fmt.Sprint("zone-", i))
	}
	c.addZone("example.com.", "main")
	return c
}

const otherZones = 120

func (c *cloud) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cloud) counted() (now counts) {
	c.locked(func() { now = c.counts })
	return now
}

// commit follows each change of the zone.
func (c *cloud) commit(z *hostedZone) {
	c.writes++
	if c.changed != nil {
		c.changed(z.records)
	}
}

func (c *cloud) addZone(name, handle string) int {
	apex := record{name: name, kind: "NS", ttl: 172800, data: []string{"ns.example.net."}}
	c.zones = append(c.zones, &hostedZone{name, handle, records{apex.key(): apex}})
	return len(c.zones) - 1
}

func (c *cloud) zone(match func(*hostedZone) bool) *hostedZone {
	if i := slices.IndexFunc(c.zones, match); i >= 0 {
		return c.zones[i]
	}
	return nil
}

// seed puts a record in example.com behind the provider's back.
func (c *cloud) seed(r record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.etag = "seeded"
	c.zones[otherZones].records[r.key()] = r
}

// allowance admits so many units in any period. Its clock is the process's or, in a synctest bubble, the bubble's.
type allowance struct {
	most   int
	period time.Duration
	spent  []time.Time
}

// take spends the units, or else returns how long it is until the oldest come back.
func (a *allowance) take(units int) (wait time.Duration) {
	a.spent = slices.DeleteFunc(a.spent, func(at time.Time) bool { return time.Since(at) >= a.period })
	switch {
	case units > a.most:
		return a.period
	case len(a.spent)+units > a.most:
		return a.period - time.Since(a.spent[0])
	}
	a.spent = append(a.spent, slices.Repeat([]time.Time{time.Now()}, units)...)
	return 0
}

// throttle returns how long an operation that is over its limit has to wait, and otherwise 0.
func (c *cloud) throttle(operation string, units int) (wait time.Duration) {
	if limit := c.rates[operation]; limit != nil {
		wait = limit.take(units)
	}
	if wait > 0 {
		c.throttled++
	}
	return wait
}

// crowd has another client use up what is left of every limit.
func (c *cloud) crowd() {
	c.locked(func() {
		for _, limit := range c.rates {
			for limit.take(1) == 0 {
				continue
			}
		}
	})
}

// page returns the items from an offset, and the offset of the rest or 0.
func page[T any](c *cloud, items []T, from, size int) ([]T, int) {
	if from+size >= len(items) {
		return items[min(from, len(items)):], 0
	}
	c.continued++
	return items[from : from+size], from + size
}

// network gives a handler a URL, and returns a client that reaches it there.
type network func(*testing.T, http.Handler) (url string, client *http.Client)

func loopback(t *testing.T, handler http.Handler) (string, *http.Client) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server.URL, server.Client()
}

// inMemory is for a synctest bubble, whose clock would stand still while anything waits on a socket.
func inMemory(_ *testing.T, handler http.Handler) (string, *http.Client) {
	return "https://127.0.0.1", &http.Client{Transport: direct{handler}}
}

type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(20 * time.Millisecond)
	received := r.Clone(r.Context())
	received.Host = r.URL.Host
	if received.Body == nil {
		received.Body = http.NoBody
	}
	defer received.Body.Close()
	recorder := httptest.NewRecorder()
	d.ServeHTTP(recorder, received)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func (c *cloud) serve(t *testing.T, via network, handler http.HandlerFunc) (string, *http.Client) {
	return via(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.locked(func() { handler(w, r) })
	}))
}

// object is JSON that a server sends.
type object = map[string]any

func answer(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
