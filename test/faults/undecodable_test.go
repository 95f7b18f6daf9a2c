//go:build extended

package faults

import (
	"fmt"
	"strings"
	"time"

	"github.com/flyball-io/flyball/test/testbed"
)

// undecodables are objects of kinds that flyball reads into Go types. A number as their spec fits none.
var undecodables = []struct{ crd, apiVersion, kind, name string }{
	{"resourcegraphdefinitions.kro.run", "kro.run/v1alpha1", "ResourceGraphDefinition", "odd-definition"},
	{"placementpolicies.flyball.io", "flyball.io/v1alpha1", "PlacementPolicy", "odd-policy"},
}

// storeUndecodables loosens the CRDs, as those of another release may be, and stores one such object of each.
// flyball must name both.
func storeUndecodables(rd *round) {
	t, hub := rd.t, rd.hub
	for _, u := range undecodables {
		setSchema := func(schema string) {
			hub.Kubectl(t, "patch", "crd", u.crd, "--type=json", "-p", `[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec","value":`+schema+`}]`)
		}
		strict := hub.Kubectl(t, "get", "crd", u.crd, "-o", "jsonpath={.spec.versions[0].schema.openAPIV3Schema.properties.spec}")
		setSchema(`{"x-kubernetes-preserve-unknown-fields":true}`)
		t.Cleanup(func() {
			hub.Kubectl(t, "-n", "default", "delete", u.crd, u.name, "--ignore-not-found")
			setSchema(strict)
		})
		testbed.Eventually(t, func() error {
			create := hub.KubectlCommand("-n", "default", "apply", "--server-side", "--field-manager=test", "--validate=false", "-f", "-")
			create.Stdin = strings.NewReader(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: 0", u.apiVersion, u.kind, u.name))
			if out, err := create.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})
		rd.replicas[0][0].awaitReport(t, "naming "+u.name, func(report string) bool { return strings.Contains(report, u.name) })
	}
}

// changeUndecodables keeps the objects in the watches that the runs depend on.
func changeUndecodables(rd *round) {
	rd.strike()
	for spec := 1; rd.playing.Err() == nil; spec++ {
		for _, u := range undecodables {
			rd.hub.Apply(rd.t, "default", fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: %d", u.apiVersion, u.kind, u.name, spec))
		}
		sleep(rd.playing, 300*time.Millisecond)
	}
}
