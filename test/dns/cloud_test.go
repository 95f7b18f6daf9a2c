package dns

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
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
	return slices.SortedFunc(maps.Values(rs), func(a, b record) int { return cmp.Compare(a.key(), b.key()) })
}

// clashes reports whether adding the record would have a CNAME share its name.
func (rs records) clashes(r record) bool {
	for _, other := range rs {
		if other.name == r.name && (other.kind == "CNAME") != (r.kind == "CNAME") {
			return true
		}
	}
	return false
}

type hostedZone struct {
	name, handle string
	records      records
}

// cloud is what the three loopback servers share. It serves one request at a time.
type cloud struct {
	mu    sync.Mutex
	zones []*hostedZone
	spent map[string]int
	// throttled and continued count the requests that were refused, and the pages that were not the last.
	throttled, continued int
}

// newCloud has more zones than fit a page, with example.com last.
func newCloud() *cloud {
	c := &cloud{spent: map[string]int{}}
	for i := range 120 {
		c.addZone(fmt.Sprintf("zone-%d.test.", i), fmt.Sprint("zone-", i))
	}
	c.addZone("example.com.", "main")
	return c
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
	c.zone(func(z *hostedZone) bool { return z.handle == "main" }).records[r.key()] = r
}

// throttles refuses a request that is over the budget. Two refusals stand for the time that refills it.
func (c *cloud) throttles(operation string, budget int) bool {
	c.spent[operation]++
	over := c.spent[operation] > budget
	if over {
		c.throttled++
		c.spent[operation] %= budget + 2
	}
	return over
}

// page returns the items from an offset, and the offset of the rest or 0.
func page[T any](c *cloud, items []T, from, size int) ([]T, int) {
	if from+size >= len(items) {
		return items[min(from, len(items)):], 0
	}
	c.continued++
	return items[from : from+size], from + size
}

func (c *cloud) serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

// object is JSON that a server sends.
type object = map[string]any

func answer(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
