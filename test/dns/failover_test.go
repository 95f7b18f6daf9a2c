package dns

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/test/testbed"
)

const lostAddress, otherAddress = "192.0.2.1", "192.0.2.2"

// fleet is the Services web-0 to web-199 of one namespace, in the members east and west.
type fleet struct {
	*world
	cloud *cloud
	ns    string
}

func (f fleet) each(do func(name string) error) error {
	var names []string
	for i := range manyServices {
		names = append(names, fmt.Sprint("web-", i))
	}
	return errors.Join(reconcile.FanOut(8, names, do)...)
}

// name returns a Service's name in the place, or its global name, as the cloud spells it.
func (f fleet) name(service string, place ...string) string {
	return strings.Join(slices.Concat([]string{service, f.ns, "fed.svc"}, place, []string{"example.com."}), ".")
}

// count returns how many of the namespace's sets match.
func (f fleet) count(match func(record) bool) (sets int) {
	f.cloud.locked(func() {
		for _, r := range f.cloud.zones[otherZones].records {
			if strings.Contains(r.name, "."+f.ns+".") && match(r) {
				sets++
			}
		}
	})
	return sets
}

// sound checks what holds of a Service after every request of a fail-over.
func (f fleet) sound(rs records, service string, inOrder bool) error {
	global := rs[record{name: f.name(service), kind: "A"}.key()].data
	if !slices.Contains(global, otherAddress) {
		return fmt.Errorf("%s has %q, without the healthy address", f.name(service), global)
	}
	for _, place := range lostPlaces {
		name := f.name(service, place)
		hasA, hasCNAME := rs.has(name, "A"), rs.has(name, "CNAME")
		switch {
		case !hasA && !hasCNAME:
			return fmt.Errorf("%s has no record", name)
		case hasA != rs.has("_flyball-a."+name, "TXT") || hasCNAME != rs.has("_flyball-cname."+name, "TXT"):
			return fmt.Errorf("%s and its marks disagree", name)
		case inOrder && hasCNAME && slices.Contains(global, lostAddress):
			return fmt.Errorf("%s was changed before the global name", name)
		}
	}
	return nil
}

// This runs by the real clock. One Service's global name may not be changed, and another's has been behind flyball's back.
func TestManyServicesFailOverWithinRoute53sRate(t *testing.T) {
	const denied, drifted = "web-77", "web-150"
	route53 := startRoute53(t, loopback)
	w := newWorld(t, route53.Provider)
	w.settings.RefreshPeriod.Duration = time.Hour
	w.place(t, "east", "east", "a", "b", "c")
	w.place(t, "west", "west", "a", "b", "c")
	f := fleet{w, route53.cloud, w.hub.Namespace(t)}
	services := w.hub.Client.CoreV1().Services(f.ns)
	testbed.Must(t, f.each(func(name string) error {
		_, err := services.Create(t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.ServiceIngressesAnnotation: ingresses("east "+lostAddress, "west "+otherAddress)}},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, AllocateLoadBalancerNodePorts: new(false), Ports: []corev1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{})
		return err
	}))
	w.flyball = w.hub.Run(t, w.controller())
	all := func(record) bool { return true }
	testbed.Eventually(t, func() error { return testbed.Equal("sets and marks", f.count(all), manyServices*9*2) })

	f.cloud.seed(record{name: f.name(drifted), kind: "A", ttl: 5, data: []string{lostAddress, otherAddress}})
	f.cloud.locked(func() {
		f.cloud.denied[f.name(denied)] = true
		f.cloud.changed = func(rs records) {
			if err := f.each(func(name string) error { return f.sound(rs, name, name != denied && name != drifted) }); err != nil {
				t.Error(err)
			}
		}
	})
	before, start := f.cloud.counted(), time.Now()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.ServiceIngressesAnnotation, ingresses("east", "west "+otherAddress))
	testbed.Must(t, f.each(func(name string) error {
		_, err := services.Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}))
	annotated := time.Since(start)
	stale := func(r record) bool { return slices.Contains(r.data, lostAddress) && r.name != f.name(denied) }
	testbed.Eventually(t, func() error { return testbed.Equal("names with the lost address", f.count(stale), 0) })
	took, after := time.Since(start), f.cloud.counted()
	t.Logf("annotated in %v, failed over in %v, with %d batches and %d throttled requests", annotated, took, after.writes-before.writes, after.throttled-before.throttled)
	testbed.Must(t, within("the fail-over", took, 20*time.Second))

	w.hub.AwaitEvent(t, f.ns, denied, "DNSIncomplete", "AccessDenied")
	events, err := w.hub.Client.CoreV1().Events(f.ns).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=DNSIncomplete,involvedObject.name!=" + denied})
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal("Events on other Services", len(events.Items), 0))

	f.cloud.locked(func() {
		clear(f.cloud.denied)
		f.cloud.changed = nil
	})
	testbed.Must(t, f.each(func(name string) error { return services.Delete(t.Context(), name, metav1.DeleteOptions{}) }))
	testbed.Eventually(t, func() error {
		left, err := services.List(t.Context(), metav1.ListOptions{})
		testbed.Must(t, err)
		return testbed.Equal("Services", len(left.Items), 0)
	})
	testbed.Must(t, testbed.Equal("sets and marks", f.count(all), 0))
}

func TestNamesFollowTheMembersOnEachCloud(t *testing.T) {
	for name, start := range clouds {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, start(t, loopback).Provider)
			w.settings.RefreshPeriod.Duration = time.Hour
			w.flyball = w.hub.Run(t, w.controller())
			s := w.service(t)
			s.serve(t, "a 192.0.2.1", "b")
			s.await(t, append(inEU("192.0.2.1"), "P.us CNAME P", "P.us-1.us CNAME P.us")...)
			s.serve(t, "a", "b 192.0.2.2")
			s.await(t, "P A 192.0.2.2", "P.eu CNAME P", "P.eu-1.eu CNAME P.eu", "P.us A 192.0.2.2", "P.us-1.us A 192.0.2.2")
			s.delete(t)
			s.awaitGone(t)
			testbed.Must(t, s.has(t))
		})
	}
}
