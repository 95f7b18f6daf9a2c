package federation

import (
	"fmt"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

var ingresses = kind.Define[networkingv1.Ingress]("ingresses", kind.Namespaced, kind.Protobuf)

const addresses = `{.metadata.annotations.federation\.kubernetes\.io/service-ingresses}`

func service(name, labels, ports string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, %s}, spec: {type: LoadBalancer, selector: {app: web}, ports: [%s]}}", name, labels, ports)
}

// serve gives the member's Service "web" an address and an endpoint.
func (m *memberBed) serve(t *testing.T, ns, ip string, ready bool) {
	t.Helper()
	at(m.Bed, kind.Service, ns, "web").setStatus(t, fmt.Sprintf(`{"loadBalancer":{"ingress":[{"ip":%q}]}}`, ip))
	m.Apply(t, ns, fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
addressType: IPv4, endpoints: [{addresses: [10.0.0.1], conditions: {ready: %t}}]}`, ready))
}

func testService(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Service, ns, "web")
	f.hub.Apply(t, ns, service("web", "labels: {}", "{name: any, port: 80}, {name: fixed, port: 81, nodePort: 30001}"))
	allocated := hub.read(t, "{.spec.ports[0].nodePort}")
	f.a.Apply(t, ns, service("squatter", "labels: {}", "{port: 80, nodePort: "+allocated+"}"))
	hub.patch(t, `{"metadata":{"labels":{"flyball.io/federate":"true"}}}`)
	hub.await(t, report, "a: in place; b: in place")
	testbed.Must(t, a.is(t, "{.spec.ports[1].nodePort}", "30001"))

	const own = "{.spec.clusterIP} {.spec.ports[0].nodePort}"
	before := a.read(t, own)
	hub.patch(t, `{"spec":{"sessionAffinity":"ClientIP"}}`)
	a.await(t, "{.spec.sessionAffinity} "+own, "ClientIP "+before)
	b.patch(t, `{"spec":{"selector":{"drift":"x"}}}`)
	b.await(t, "{.spec.selector}", `{"app":"web"}`)

	f.a.serve(t, ns, "192.0.2.1", true)
	f.b.serve(t, ns, "192.0.2.2", false)
	hub.await(t, addresses, `{"items":[{"cluster":"a","items":[{"ip":"192.0.2.1"}]},{"cluster":"b"}]}`)
	hub.await(t, "{.status.loadBalancer.ingress[*].ip}", "192.0.2.1 192.0.2.2")
	f.a.serve(t, ns, "192.0.2.1", false)
	f.b.serve(t, ns, "192.0.2.2", true)
	hub.await(t, addresses, `{"items":[{"cluster":"a"},{"cluster":"b","items":[{"ip":"192.0.2.2"}]}]}`)
	f.awaitQuiet(t, ns)
}

func testIngress(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(ingresses, ns, "web")
	f.hub.Apply(t, ns, "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, "+optIn+"}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}")
	a.setStatus(t, `{"loadBalancer":{"ingress":[{"ip":"192.0.2.9"},{"hostname":"lb.example"}]}}`)
	b.setStatus(t, `{"loadBalancer":{"ingress":[{"ip":"192.0.2.9"},{"ip":"192.0.2.1"}]}}`)
	hub.await(t, "{.status.loadBalancer.ingress}", `[{"ip":"192.0.2.1"},{"ip":"192.0.2.9"},{"hostname":"lb.example"}]`)
}
