package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// world is the hub with the Clusters a (eu-1 in eu) and b (us-1 in us), a provider, and a resolver.
type world struct {
	hub      *testbed.Bed
	settings dns.Settings
	provider zone.Provider
	flyball  *testbed.Process

	mu       sync.Mutex
	hosts    map[string]string
	refused  map[string]bool
	attempts []string
	readings int
}

func newWorld(t *testing.T, provider zone.Provider) *world {
	w := &world{hub: testbed.Shared(t), provider: provider, hosts: map[string]string{}, refused: map[string]bool{}}
	w.settings = dns.Settings{Provider: "coredns", Federation: "fed", ZoneName: "example.com", RefreshPeriod: metav1.Duration{Duration: 300 * time.Millisecond}}
	for _, crd := range member.CRDs() {
		w.hub.ApplyObject(t, "", crd)
	}
	testbed.Eventually(t, func() error {
		return testbed.Equal("Clusters served", w.hub.Discover(t).Serves(member.Cluster.Source().Resource), true)
	})
	w.place(t, "a", "eu", "eu-1")
	w.place(t, "b", "us", "us-1")
	return w
}

func (w *world) place(t *testing.T, cluster, region string, zones ...string) {
	t.Helper()
	w.hub.Apply(t, "", fmt.Sprintf("{apiVersion: flyball.io/v1alpha1, kind: Cluster, metadata: {name: %s}, spec: {secretRef: {name: none}}}", cluster))
	status := fmt.Appendf(nil, `{"status":{"region":%q,"zones":["%s"]}}`, region, strings.Join(zones, `","`))
	_, err := w.hub.Dynamic.Resource(member.Cluster.Source().GroupVersionResource).Patch(t.Context(), cluster, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	testbed.Must(t, err)
}

func (w *world) controller() loop.Controller {
	return dns.Controller(w.settings, func(context.Context) (zone.Provider, error) { return tap{w.provider, w}, nil }, w)
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// LookupNetIP knows only w.hosts. An empty entry is a resolver that fails.
func (w *world) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text, known := w.hosts[host]
	if text == "" {
		return nil, &net.DNSError{Name: host, IsNotFound: !known}
	}
	return []netip.Addr{netip.MustParseAddr(text)}, nil
}

// tap counts what the controller asks of the provider, and refuses changes to the names in refused.
type tap struct {
	zone.Provider
	w *world
}

func (tap) Close() {}

func (p tap) List(ctx context.Context, z zone.Zone, domain string) ([]zone.Set, error) {
	p.w.locked(func() { p.w.readings++ })
	return p.Provider.List(ctx, z, domain)
}

func (p tap) Apply(ctx context.Context, z zone.Zone, steps []zone.Step) error {
	var refused bool
	var names []string
	p.w.locked(func() {
		for _, step := range steps {
			if step.Subject().Type != zone.TXT && !slices.Contains(names, step.Subject().Name) {
				names = append(names, step.Subject().Name)
			}
		}
		p.w.attempts = append(p.w.attempts, names...)
		refused = slices.ContainsFunc(steps, func(s zone.Step) bool { return p.w.refused[s.Subject().Name] })
	})
	if refused {
		return errors.New("access denied")
	}
	return p.Provider.Apply(ctx, z, steps)
}

// awaitReadings returns once the zone has been read a few more times, each of which syncs every Service.
func (w *world) awaitReadings(t *testing.T) {
	t.Helper()
	var start, now int
	w.locked(func() { start = w.readings })
	testbed.Eventually(t, func() error {
		w.locked(func() { now = w.readings })
		return testbed.Equal("further readings", min(now-start, 3), 3)
	})
}

// service is the Service "web" of one test's namespace.
type service struct {
	*world
	ns string
}

func (w *world) service(t *testing.T) service {
	t.Helper()
	s := service{w, w.hub.Namespace(t)}
	w.hub.Apply(t, s.ns, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}}")
	return s
}

func (s service) patch(t *testing.T, patch string) {
	t.Helper()
	_, err := s.hub.Client.CoreV1().Services(s.ns).Patch(t.Context(), "web", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testbed.Must(t, err)
}

func (s service) annotate(t *testing.T, value string) {
	t.Helper()
	s.patch(t, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.ServiceIngressesAnnotation, value))
}

func (s service) serve(t *testing.T, entries ...string) {
	t.Helper()
	s.annotate(t, ingresses(entries...))
}

// ingresses returns the annotation as propagation writes it. An entry is a member and its addresses, as in "a 192.0.2.1".
func ingresses(entries ...string) string {
	var members []string
	for _, entry := range entries {
		words := strings.Fields(entry)
		var items []string
		for _, word := range words[1:] {
			field := "ip"
			if net.ParseIP(word) == nil {
				field = "hostname"
			}
			items = append(items, fmt.Sprintf(`{%q:%q}`, field, word))
		}
		members = append(members, fmt.Sprintf(`{"cluster":%q,"items":[%s]}`, words[0], strings.Join(items, ",")))
	}
	return `{"items":[` + strings.Join(members, ",") + `]}`
}

// get returns nil if the Service is gone.
func (s service) get(t *testing.T) *corev1.Service {
	t.Helper()
	found, err := s.hub.Client.CoreV1().Services(s.ns).Get(t.Context(), "web", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	testbed.Must(t, err)
	return found
}

func (s service) delete(t *testing.T) {
	t.Helper()
	testbed.Must(t, s.hub.Client.CoreV1().Services(s.ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
}

func (s service) awaitGone(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, func() error { return testbed.Equal("gone", s.get(t) == nil, true) })
}

// name expands "P.eu" to the Service's name in that region.
func (s service) name(short string) string {
	return strings.Replace(short, "P", "web."+s.ns+".fed.svc", 1) + "." + s.settings.ZoneName
}

// records returns the Service's sets, as in "P.eu A 192.0.2.1", and the number of marks apart.
func (s service) records(t *testing.T) (lines []string, marks int) {
	t.Helper()
	zones, err := s.provider.Zones(t.Context())
	testbed.Must(t, err)
	z, err := zone.Choose(zones, "", s.settings.ZoneName)
	if errors.Is(err, zone.ErrNoZone) {
		return nil, 0
	}
	sets, err := s.provider.List(t.Context(), z, z.Name)
	testbed.Must(t, err)
	short := strings.NewReplacer("web."+s.ns+".fed.svc", "P", "."+z.Name, "")
	for _, set := range sets {
		switch {
		case set.Special || !strings.Contains(set.Name, "."+s.ns+"."):
		case set.Type == zone.TXT:
			marks++
		default:
			lines = append(lines, short.Replace(strings.Replace(line(set), " 180 ", " ", 1)))
		}
	}
	slices.Sort(lines)
	return lines, marks
}

// has checks the Service's sets, and that each has a mark.
func (s service) has(t *testing.T, want ...string) error {
	t.Helper()
	got, marks := s.records(t)
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("records (-want +got):\n%s", diff)
	}
	return testbed.Equal("marks", marks, len(want))
}

func (s service) await(t *testing.T, want ...string) {
	t.Helper()
	testbed.Eventually(t, func() error { return s.has(t, want...) })
}

// writes counts those to the provider and to the hub.
func (s service) writes() (provider, hub int) {
	s.locked(func() {
		for _, name := range s.attempts {
			provider += strings.Count(name, "."+s.ns+".")
		}
	})
	return provider, len(s.flyball.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Namespace == s.ns }))
}

// inEU is what a Service has whose only member is a.
func inEU(address string) []string {
	return []string{"P A " + address, "P.eu A " + address, "P.eu-1.eu A " + address}
}
