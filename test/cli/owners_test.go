package cli_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

func TestFieldsAreOwnedAsUpstreamOwnsThem(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, "--nodes=1")
	frontEnd(t, kubeadmFlags(bed)...)
	bed.Kubectl(t, "create", "deployment", "web", "--image=app", "--replicas=4")
	// An earlier flyball's autoscaler has left this.
	bed.Kubectl(t, "patch", "deployment", "web", "--subresource=scale", "--type=merge", "--field-manager=flyball", "-p", `{"spec":{"replicas":1}}`)
	bed.Kubectl(t, "expose", "deployment", "web", "--port=80")
	bed.Kubectl(t, "autoscale", "deployment", "web", "--min=2", "--max=3")
	bed.Apply(t, "default", `
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [10.200.0.0/24]}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, metadata: {name: broken}, spec: {deviceSelector: {driver: none.example.com}, taint: {key: broken, effect: NoExecute}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: claimant}, spec: {selector: {matchLabels: {app: claimant}}, template: {metadata: {labels: {app: claimant}},
  spec: {containers: [{name: main, image: app}], resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]}}}}`)

	const owners = `jsonpath={range .items[*].metadata.managedFields[*]}{.manager}/{.subresource} {end}`
	ownersOf := func(kinds string) string { return " " + bed.Kubectl(t, "get", kinds, "-A", "-o", owners) }
	for kinds, want := range map[string]string{
		"deployments":      "kube-controller-manager/scale",
		"replicasets":      "kube-controller-manager/status",
		"endpointslices":   "kube-controller-manager/",
		"configmaps":       "kube-controller-manager/",
		"events":           "kube-controller-manager/",
		"clusterroles":     "clusterrole-aggregation-controller/",
		"servicecidrs":     "service-cidr-controller/status",
		"devicetaintrules": "device-taint-eviction-controller/status",
		"pods":             "ResourceClaimController/status",
	} {
		testbed.Eventually(t, func() error {
			have := ownersOf(kinds)
			return cmp.Or(
				testbed.Equal(kinds+" have the owner "+want+" among"+have, strings.Contains(have, " "+want), true),
				testbed.Equal(kinds+" have flyball among"+have, strings.Contains(have, " flyball/"), false))
		})
	}
}
