package cli_test

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestControllers(t *testing.T) {
	var names string
	for _, c := range manager.Catalog(new(config.Config)) {
		names += c.Name + "\n"
	}
	testbed.Must(t, testbed.Equal("names", flyball(t, "controllers", "-o", "name").exits(t, 0).out, names))
	contains(t, flyball(t, "controllers").exits(t, 0).out, "NAME FAMILY ALIASES PARTITION READS WRITES", "replicaset-controller core replicaset namespace namespaces")
	entries := decode[[]struct{ Reads, Writes []string }](t, flyball(t, "controllers", "replicaset", "-o", "json"))
	testbed.Must(t, testbed.Equal("entries", len(entries), 1))
	testbed.Must(t, testbed.Equal("reads", strings.Join(entries[0].Reads, " "), "namespaces nodes pods replicasets.apps resourcequotas"))
	contains(t, strings.Join(entries[0].Writes, " "), "pods", "replicasets.apps/status")
}

func TestFixedRolesNeedNoCluster(t *testing.T) {
	contains(t, flyball(t, "rbac", "--controllers=replicaset", "--slice=rs", "--kubeconfig=/no/such/file").exits(t, 0).out, "name: flyball-rs", "replicasets/status")
}

func TestBadInput(t *testing.T) {
	away := "--kubeconfig=" + testbed.Kubeconfig(t, &rest.Config{Host: "https://" + testbed.FreeAddress(t)})
	for line, want := range map[string]string{
		"controllers replicaste":                              `did you mean "replicaset"`,
		"controllers -o yaml":                                 "table or name or json",
		"rbac --controllers=garbagecollector " + away:         "lists the kinds that the cluster serves",
		"rbac --controllers=replicaset --slice=No " + away:    "lower-case",
		"rbac --admission-policy " + away:                     "garbage collector alone",
		"rbac --user=ann " + away:                             "--user needs --audit",
		"rbac --audit --service-account=lonely " + away:       "NAMESPACE/NAME",
		"rbac --audit " + away:                                "cannot use the API server",
		"manifests --controllers=replicaset --image= " + away: "--image",
		"status " + away:                                      "connection refused",
		"status --kubeconfig=" + file(t, "{"):                 "--kubeconfig",
		"check " + away:                                       "cannot use the API server",
		"check --timeout=0 " + away:                           "--timeout",
		"kube-controller-manager --no-such-flag":              "unknown flag",
	} {
		r := flyball(t, strings.Fields(line)...)
		if r.code == 0 || r.out != "" || strings.Count(r.err, "\n") != 1 || !strings.Contains(r.err, want) {
			t.Errorf("flyball %s: got %+v, want one line with %q", line, r, want)
		}
	}
}
