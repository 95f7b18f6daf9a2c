//go:build extended

package network

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/test/testbed"
)

func startIncumbent(t *testing.T, bed *testbed.Bed) *testbed.Running {
	return testbed.Background(t, testbed.Command(testbed.Root("bin", "tools", "kube-controller-manager"), "--kubeconfig", bed.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500",
		"--controllers=endpoint,endpointslice,endpointslicemirroring,service-cidr-controller,disruption,resourcequota",
		fmt.Sprint("--max-endpoints-per-slice=", perSlice), "--mirroring-max-endpoints-per-subset=3"))
}

// populate makes Services of every shape, budgets and a quota, and waits until what is made from them has settled.
func populate(t *testing.T, bed *testbed.Bed) space {
	s := space{T: t, bed: bed, ns: bed.Namespace(t)}
	set := s.apply("apps/v1", "StatefulSet", "metadata: {name: web}, spec: {replicas: 11, %s}", workload)
	for i := range 11 {
		s.apply("v1", "Pod", `metadata: {name: p%d, labels: {app: web}, %s, %s}, spec: {nodeName: node-%d, hostname: p%[1]d, subdomain: headless,
  containers: [{name: main, image: app, ports: [{name: http, containerPort: %[5]d}]}]}`,
			i, state([]string{"ready", "unready"}[i/9]), ownedBy("apps/v1", "StatefulSet", "web", set), 1+i/7, 8080+i%3)
	}
	const plain = "selector: {app: web}, ports: [{port: 80}]"
	for name, spec := range map[string]string{
		"dual": "ipFamilyPolicy: RequireDualStack, " + plain, "six": "ipFamilies: [IPv6], " + plain, "all": "publishNotReadyAddresses: true, " + plain,
		"zone": "trafficDistribution: PreferSameZone, " + plain, "node": "trafficDistribution: PreferSameNode, " + plain,
		"headless": "clusterIP: None, selector: {app: web}", "empty": "selector: {app: none}, ports: [{port: 80}]", "manual": "clusterIP: None",
		"ports": "selector: {app: web}, ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 81, appProtocol: http}, {name: c, port: 82, protocol: UDP}, {name: d, port: 83, targetPort: none}]",
	} {
		s.apply("v1", "Service", "metadata: {name: %s, labels: {team: a}}, spec: {%s}", name, spec)
	}
	s.apply("v1", "Service", "metadata: {name: auto, annotations: {service.kubernetes.io/topology-mode: Auto}}, spec: {%s}", plain)
	s.apply("v1", "Endpoints", `metadata: {name: manual, labels: {a: b}, annotations: {c: d}}, subsets: [
  {ports: [{name: a, port: 80}], addresses: [{ip: 10.9.0.1, hostname: h}, {ip: "fd00::1"}], notReadyAddresses: [{ip: 10.9.0.2}]},
  {ports: [{name: b, port: 81}, {name: c, port: 82}], addresses: [{ip: 10.9.0.5}, {ip: 10.9.0.4}, {ip: 10.9.0.3}, {ip: 10.9.0.6}]}]`)
	s.budget("maxUnavailable: 30%")
	s.awaitBudget("9 of 11 healthy, 7 needed, 2 allowed: SufficientPods")
	s.quota("q", "", "pods", "services", "count/statefulsets.apps")
	s.awaitUsed("q", "count/statefulsets.apps=1 pods=11 services=10")
	testbed.Eventually(t, func() error {
		before := s.versions()
		time.Sleep(2 * time.Second)
		return testbed.Equal("settled", strings.Contains(fmt.Sprint(before), "endpointslices/manual-") && maps.Equal(before, s.versions()), true)
	})
	return s
}

func (s space) versions() map[string]string {
	versions := map[string]string{}
	for resource, group := range map[string]string{"endpoints": "", "resourcequotas": "", "endpointslices": "discovery.k8s.io", "poddisruptionbudgets": "policy"} {
		list, err := s.bed.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}).Namespace(s.ns).List(s.Context(), metav1.ListOptions{})
		testbed.Must(s, err)
		for _, obj := range list.Items {
			versions[resource+"/"+obj.GetName()] = obj.GetResourceVersion()
		}
	}
	return versions
}

func (s space) expectUntouched(before map[string]string) {
	s.Helper()
	after := s.versions()
	s.Logf("%d objects compared", len(before))
	for name, version := range before {
		if after[name] != version {
			s.Errorf("%s was rewritten or deleted", name)
		}
	}
	testbed.Must(s, testbed.Equal("objects", len(after), len(before)))
}

func TestHandOver(t *testing.T) {
	bed := prepare(t)
	incumbent := startIncumbent(t, bed)
	theirs := populate(t, bed)
	incumbent.Kill()
	before := theirs.versions()

	flyball := bed.RunStock(t, controllers()...)
	ours := populate(t, bed)
	flyball.Stop()
	theirs.expectUntouched(before)
	if writes := flyball.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Namespace == theirs.ns }); len(writes) > 0 {
		t.Errorf("the take-over wrote %+v", writes)
	}
	before = ours.versions()

	// By the time that it has served a new namespace, it has been through the old ones.
	startIncumbent(t, bed)
	populate(t, bed)
	ours.expectUntouched(before)
}
