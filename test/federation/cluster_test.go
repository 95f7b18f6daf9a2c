package federation

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestWithNoMemberNothingIsWrittenAndNoCredentialRead(t *testing.T) {
	f := &federation{hub: testbed.Shared(t), config: &config.Config{}}
	serveCRDs(t, f.hub)
	f.start(t)
	f.flyball.AwaitQuiet(t, "")
	if r := f.flyball.Requests(func(r testbed.Request) bool {
		return r.IsWrite() && r.Resource != "leases" || r.Resource == "secrets" && r.Namespace != ""
	}); len(r) > 0 {
		t.Errorf("requests: %+v", r)
	}
}

func TestClusters(t *testing.T) {
	f := newFederation(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 2})
	f.start(t)
	a := at(f.hub, member.Cluster, "", "a")
	withUser := func(user clientcmdapi.AuthInfo) clientcmdapi.Config {
		kubeconfig := f.b.kubeconfig()
		kubeconfig.AuthInfos["c"] = &user
		return kubeconfig
	}
	exec := withUser(clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "false", InteractiveMode: "Never"}})

	t.Run("status follows the nodes and is written only on change", func(t *testing.T) {
		f.join(t, f.a)
		for i, labels := range []string{"topology.kubernetes.io/zone: z2, topology.kubernetes.io/region: r", "topology.kubernetes.io/zone: z1", ""} {
			f.a.Apply(t, "", fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: n%d, labels: {%s}}}", i, labels))
		}
		version, err := f.a.Client.Discovery().ServerVersion()
		testbed.Must(t, err)
		a.await(t, "{.status.conditions[0].status} {.status.region} {.status.zones[*]} {.status.version}", "True r z1 z2 "+version.GitVersion)
		before, probes := a.read(t, "{.metadata.resourceVersion}"), f.a.traffic.Count("get", "namespaces", "kube-system")
		f.join(t, f.a)
		testbed.Eventually(t, func() error {
			return testbed.Equal("further probes", f.a.traffic.Count("get", "namespaces", "kube-system") > probes+3, true)
		})
		testbed.Must(t, a.is(t, "{.metadata.resourceVersion}", before))
	})

	t.Run("join refuses", func(t *testing.T) {
		for _, tt := range []struct{ name, kubeconfig, want string }{
			{"again", f.a.Kubeconfig, "already joined as a"},
			{"a", f.b.Kubeconfig, "a different cluster"},
			{"self", f.hub.Kubeconfig, "is the hub"},
			{"plugin", save(t, exec), "executable false failed"},
			{"file", save(t, withUser(clientcmdapi.AuthInfo{TokenFile: "token"})), "file path"},
			{"Bad_Name", f.b.Kubeconfig, "the name"},
		} {
			if _, err := f.command(t.Context(), "join", tt.name, "--member-kubeconfig", tt.kubeconfig); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("join %s: got %v, want %q", tt.name, err, tt.want)
			}
		}
	})

	t.Run("a Cluster written by hand is refused likewise", func(t *testing.T) {
		hub, err := clientcmd.LoadFromFile(f.hub.Kubeconfig)
		testbed.Must(t, err)
		for name, tt := range map[string]struct {
			kubeconfig clientcmdapi.Config
			reason     string
		}{
			"twice":  {f.a.kubeconfig(), "JoinedTwice"},
			"hub":    {*hub, "IsTheHub"},
			"plugin": {exec, "CredentialsUnusable"},
			"file":   {withUser(clientcmdapi.AuthInfo{ClientKey: "key"}), "CredentialsUnusable"},
			"wrong":  {withUser(clientcmdapi.AuthInfo{Token: "wrong"}), "CredentialsRejected"},
		} {
			text, err := clientcmd.Write(tt.kubeconfig)
			testbed.Must(t, err)
			f.hub.Apply(t, member.Namespace, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, data: {kubeconfig: %s}}
---
{apiVersion: flyball.io/v1alpha1, kind: Cluster, metadata: {name: %[1]s}, spec: {secretRef: {name: %[1]s}}}`, name, base64.StdEncoding.EncodeToString(text)))
			f.awaitCluster(t, name, tt.reason)
			at(f.hub, member.Cluster, "", name).delete(t)
		}
		f.awaitCluster(t, "a", "ClusterReady")
	})

	t.Run("rotated credentials and changed labels take effect, and unjoining leaves the copies", func(t *testing.T) {
		f.join(t, f.b)
		ns := f.namespace(t)
		f.b.token.Store("second")
		f.awaitCluster(t, "b", "CredentialsRejected")
		f.join(t, f.b)
		f.hub.Apply(t, ns, configMap("c", onlyIn("a")))
		hub, inA, inB := f.everywhere(kind.ConfigMap, ns, "c")
		inA.awaitCopy(t)
		at(f.hub, member.Cluster, "", "b").patch(t, `{"metadata":{"labels":{"site":"a"}}}`)
		inB.awaitCopy(t)

		for _, want := range []string{"has left", "is not a member"} {
			if out, err := f.command(t.Context(), "unjoin", "b"); err != nil || !strings.Contains(out, want) {
				t.Errorf("unjoin: got %q and %v, want %q", out, err, want)
			}
		}
		at(f.hub, kind.Secret, member.Namespace, "member-b").awaitGone(t)
		hub.await(t, members, "a: in place")
		hub.delete(t)
		hub.awaitGone(t)
		inA.awaitGone(t)
		inB.awaitCopy(t)
	})
}
