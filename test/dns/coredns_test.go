//go:build extended

package dns

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/test/testbed"
)

// ask sends one query, and returns the answer's CNAME targets in order and then its addresses, or else its error code.
func ask(server, name string, qtype dnsmessage.Type) (string, error) {
	message := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: qtype, Class: dnsmessage.ClassINET}}}
	query, err := message.Pack()
	if err != nil {
		return "", err
	}
	conn, err := net.Dial("udp", server)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	if _, err := conn.Write(query); err != nil {
		return "", err
	}
	reply := make([]byte, 4096)
	n, err := conn.Read(reply)
	if err := cmp.Or(err, message.Unpack(reply[:n])); err != nil {
		return "", err
	}
	if message.RCode != dnsmessage.RCodeSuccess {
		return message.RCode.String(), nil
	}
	var targets, addresses []string
	for _, r := range message.Answers {
		switch body := r.Body.(type) {
		case *dnsmessage.CNAMEResource:
			targets = append(targets, body.CNAME.String())
		case *dnsmessage.AResource:
			addresses = append(addresses, netip.AddrFrom4(body.A).String())
		case *dnsmessage.AAAAResource:
			addresses = append(addresses, netip.AddrFrom16(body.AAAA).String())
		}
	}
	slices.Sort(addresses)
	return strings.Join(append(targets, addresses...), " "), nil
}

// TestRealCoreDNS runs the flyball program with Federation v1's flags, two members, etcd and CoreDNS.
func TestRealCoreDNS(t *testing.T) {
	e, address := startEtcd(t), testbed.FreeAddress(t)
	_, port, err := net.SplitHostPort(address)
	testbed.Must(t, err)
	testbed.Background(t, testbed.Command(cmp.Or(os.Getenv("COREDNS"), testbed.Root("bin", "tools", "coredns-env", "bin", "coredns")),
		"-conf", save(t, fmt.Sprintf("example.com:%s {\n bind 127.0.0.1\n errors\n etcd {\n endpoint %s\n }\n}\n", port, e.url))))
	// await takes the answer for A and, if given, that for AAAA.
	await := func(place string, want ...string) {
		t.Helper()
		name := "web.shop.fed.svc" + place + ".example.com."
		for i, qtype := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA}[:len(want)] {
			testbed.Eventually(t, func() error {
				got, err := ask(address, name, qtype)
				return cmp.Or(err, testbed.Equal(name+" "+qtype.String(), strings.NewReplacer("web.shop.fed.svc", "P", ".example.com.", "").Replace(got), want[i]))
			})
		}
	}
	await("", "RCodeNameError")

	hub, flyball := testbed.Private(t, "--members=2", "--nodes=0"), testbed.Root("bin", "flyball")
	testbed.Background(t, testbed.Command(flyball, "federation-controller-manager", "--kubeconfig", hub.Kubeconfig, "--address=127.0.0.1", "--port=0", "--cluster-monitor-period=2s",
		"--federation-name=fed", "--dns-provider=coredns", "--dns-provider-config", e.config, "--zone-name=example.com."))
	members := map[string]*testbed.Bed{"eu": hub.Member(t, 1), "us": hub.Member(t, 2)}
	for region, m := range members {
		m.Apply(t, "", fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: node, labels: {topology.kubernetes.io/region: %s, topology.kubernetes.io/zone: %[1]s-1}}}", region))
		if out, err := testbed.Command(flyball, "join", region, "--kubeconfig", hub.Kubeconfig, "--member-kubeconfig", m.Kubeconfig).CombinedOutput(); err != nil {
			t.Fatalf("join: %v\n%s", err, out)
		}
	}
	hub.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	hub.Apply(t, "shop", "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}")
	endpoint := func(region string, ready bool) {
		members[region].Apply(t, "shop", fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
addressType: IPv4, endpoints: [{addresses: [10.0.0.1], conditions: {ready: %t}}]}`, ready))
	}
	for region, ingress := range map[string]string{"eu": `{"ip":"192.0.2.1"}`, "us": `{"ip":"192.0.2.2"},{"ip":"2001:db8::2"}`} {
		testbed.Eventually(t, func() error {
			status := []byte(`{"status":{"loadBalancer":{"ingress":[` + ingress + `]}}}`)
			_, err := members[region].Client.CoreV1().Services("shop").Patch(t.Context(), "web", types.MergePatchType, status, metav1.PatchOptions{}, "status")
			return err
		})
		endpoint(region, true)
	}
	await("", "192.0.2.1 192.0.2.2", "2001:db8::2")
	await(".eu", "192.0.2.1", "")
	await(".eu-1.eu", "192.0.2.1")
	await(".us-1.us", "192.0.2.2", "2001:db8::2")

	endpoint("eu", false)
	await("", "192.0.2.2", "2001:db8::2")
	await(".eu", "P 192.0.2.2", "P 2001:db8::2")
	await(".eu-1.eu", "P.eu P 192.0.2.2", "P.eu P 2001:db8::2")

	endpoint("eu", true)
	await(".eu-1.eu", "192.0.2.1")

	testbed.Must(t, hub.Client.CoreV1().Services("shop").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	for _, place := range []string{"", ".eu", ".eu-1.eu", ".us", ".us-1.us"} {
		await(place, "RCodeNameError")
	}
}
