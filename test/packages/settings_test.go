//go:build extended

package packages

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

func TestChartRolesCoverTheSettings(t *testing.T) {
	bed := testbed.Private(t, "--nodes=0")
	// OpenShift has such a role for the stock account.
	bed.Kubectl(t, "create", "clusterrole", "service-ca", "--resource=configmaps", "--verb=get,create,update")
	bed.Kubectl(t, "create", "clusterrolebinding", "service-ca", "--clusterrole=service-ca", "--serviceaccount=kube-system:service-ca-cert-publisher")
	values := save(t, `
slices:
  gc: {enabled: true}
  core: {enabled: true}
  composition: {incumbents: [{namespace: other, name: other, controllers: [composition], createNamespace: true}]}
settings: {client: {stockAccounts: true}, openShift: {}, serve: {https: {flags: [--secure-port=0]}}}
`)
	output(t, helm(bed, "install", "flyball", chart, "--create-namespace", "--values", values))
	config := save(t, get(t, bed, "deployment/flyball-core", configPath))
	for _, name := range []string{"roles", "core", "composition"} {
		runAsItsPodsWould(t, bed, config, name)
	}
	for _, name := range []string{"roles", "gc", "core", "composition", "federation"} {
		testbed.Eventually(t, func() error {
			audit := testbed.Command(flyball, "rbac", "--audit", "--config", config, "--slice", name, "--kubeconfig", bed.Kubeconfig)
			if out, err := audit.CombinedOutput(); err != nil {
				return fmt.Errorf("slice %s: %s", name, out)
			}
			return nil
		})
	}
	for want, args := range map[string][]string{
		"openshift-service-ca.crt": {"get", "configmaps", "--namespace=default"},
		"flyball-claim-":           {"get", "leases", "--namespace=kube-system"},
		"flyball_kube-system_":     {"get", "leases", "--namespace=other"},
	} {
		testbed.Eventually(t, func() error {
			return testbed.Equal(fmt.Sprint(args, " shows ", want), strings.Contains(bed.Kubectl(t, args...), want), true)
		})
	}

	if plain := output(t, template()); strings.Contains(plain, ":settings") {
		t.Error("the chart adds rights although no setting asks for them")
	}
}
