package apps

import (
	"fmt"
	"path"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

// TestRequestBudget takes a Deployment of ten pods with a Service through its life. The budgets hold however
// slow the machine is: they count what is left if no two changes ever share a write.
func TestRequestBudget(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, "--nodes=1")
	controllers, err := manager.Select(manager.Catalog(&config.Config{}), []string{"deployment", "replicaset", "endpoint", "endpointslice", "garbagecollector"})
	testbed.Must(t, err)
	s, p := space{bed, bed.Namespace(t)}, bed.Run(t, controllers...)
	s.Apply(t, s.ns, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}")
	s.create(t, "Deployment", "replicas: 10")
	s.Kubectl(t, "rollout", "status", "-n", s.ns, "--timeout=90s", "deployment/web")
	s.edit(t, "deployments", "template: {spec: {containers: [{name: main, image: example.com/app:2}]}}")
	s.Kubectl(t, "rollout", "status", "-n", s.ns, "--timeout=90s", "deployment/web")
	s.Kubectl(t, "delete", "-n", s.ns, "deployment/web")
	testbed.Eventually(t, func() error { return testbed.Equal("pods", len(s.Pods(t, s.ns)), 0) })
	p.AwaitQuiet(t, s.ns)

	spent := map[string]int{}
	for _, r := range p.Requests(func(r testbed.Request) bool { return r.Namespace == s.ns }) {
		spent[fmt.Sprint(r.Verb, " ", path.Join(r.Resource, r.Subresource))]++
	}
	t.Log(spent)
	const pods, steps = 20, 20
	budget := map[string]int{
		"create pods": pods, "delete pods": pods, "create replicasets": 2, "delete replicasets": 2, "get deployments": 1, "get replicasets": 2,
		"update replicasets": steps + 10, "update replicasets/status": 2 * steps, "update deployments/status": 2 * steps,
		"create endpoints": 1, "update endpoints": 2 * pods, "create endpointslices": 1, "update endpointslices": 3 * pods,
		"create events": 2*pods + steps, "patch events": pods + steps,
	}
	for what, n := range spent {
		if n > budget[what] {
			t.Errorf("%s: %d requests, and the budget is %d", what, n, budget[what])
		}
	}
	testbed.Must(t, testbed.Equal("pods created", spent["create pods"], pods))
}
