package fleet

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// joinCloud joins with a kubeconfig as a cloud's tools write it.
func (f *fleet) joinCloud(t *testing.T) {
	f.cloud.Apply(t, "default", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: operator},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: default, name: operator}]}`)
	token := f.cloud.AsAccount(t, "default", "operator").BearerToken
	dir := t.TempDir()
	f.plugin, f.cloudKubeconfig = filepath.Join(dir, "runs"), filepath.Join(dir, "kubeconfig")
	script := fmt.Sprintf(`echo run >> %s; echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}'`, f.plugin, token)
	plugin := &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "sh", Args: []string{"-c", script}, InteractiveMode: "Never"}
	testbed.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: f.cloud.REST.Host, CertificateAuthorityData: f.cloud.REST.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"c": {Exec: plugin}},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		CurrentContext: "c",
	}, f.cloudKubeconfig))

	out := f.must(t, "join", "cloud", "--member-kubeconfig", f.cloudKubeconfig, "--label", "site=cloud", "--federate=-secrets")
	testbed.Must(t, contains(out, "ServiceAccount flyball-system/"+f.account.ObjectName(), "last 120m", "over 96m"))
	f.awaitCluster(t, "cloud", "ClusterReady")
	secret := f.secret(t, "member-cloud")
	if stored := string(secret.Data[member.KubeconfigKey]); len(secret.Data) != 1 || strings.Contains(stored, "exec:") || strings.Contains(stored, token) {
		t.Error("the hub holds more than the account's token")
	}
	runs, err := os.ReadFile(f.plugin)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal("runs of the plugin", string(runs), "run\n"))
}

// lacks returns those of the rights that the hub's credentials for cloud do not have.
func (f *fleet) lacks(t *testing.T, rights ...rbac.Right) []rbac.Right {
	t.Helper()
	config, err := member.Config(&v1alpha1.Cluster{}, f.secret(t, "member-cloud"))
	testbed.Must(t, err)
	conn, err := wire.Dial(config)
	testbed.Must(t, err)
	missing, err := rbac.Missing(t.Context(), conn, rights)
	testbed.Must(t, err)
	return missing
}

var impersonate = rbac.May(kind.ServiceAccount, "impersonate")

func (f *fleet) testAccountRights(t *testing.T) {
	needed := []rbac.Right{
		rbac.May(kind.Deployment, rbac.Create, rbac.Patch, rbac.Delete), rbac.May(kind.Pod, rbac.List), rbac.May(kind.Node, rbac.List),
		rbac.May(kind.HorizontalPodAutoscaler, rbac.Watch),
	}
	if missing := f.lacks(t, needed...); len(missing) > 0 {
		t.Errorf("it may not %v", missing)
	}
	inSystem := kind.ServiceAccount.Only(kind.Scope{Namespace: member.Namespace})
	for _, surplus := range []rbac.Right{
		rbac.May(kind.Secret, rbac.Get), rbac.May(kind.Pod, rbac.Create), rbac.May(kind.Pod, rbac.Create).Sub("exec"), rbac.May(kind.Node, rbac.Patch),
		rbac.May(kind.ClusterRole, rbac.Patch), rbac.May(kind.ClusterRole, rbac.Delete).Named("admin"), impersonate,
		rbac.May(inSystem, rbac.Create).Sub("token").Named("other"),
	} {
		if len(f.lacks(t, surplus)) == 0 {
			t.Errorf("it may %v", surplus)
		}
	}
	f.fails(t, "without an agent", "join", "cloud", "--agent", "--gateway", f.gateways[0])
	f.fails(t, "has not been seen under this name", "unjoin", "cloud", "--member-kubeconfig", f.edge.Kubeconfig)
	testbed.Must(t, testbed.Equal("after what was refused", read(t, f.hub, member.Cluster, "", "cloud", readiness), "ClusterReady"))
}

// age makes the token in cloud's Secret seem to have been issued so long ago.
func (f *fleet) age(t *testing.T, age time.Duration, data string) {
	t.Helper()
	issued := time.Now().Add(-age).UTC()
	patch := fmt.Sprintf(`{"metadata":{"annotations":{"flyball.io/token-issued":%q,"flyball.io/token-expires":%q}},"data":{%s}}`,
		issued.Format(time.RFC3339), issued.Add(tokenCap).Format(time.RFC3339), data)
	_, err := f.hub.Client.CoreV1().Secrets(member.Namespace).Patch(t.Context(), "member-cloud", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testbed.Must(t, err)
}

func (f *fleet) testAccountLife(t *testing.T) {
	stored := func() string { return string(f.secret(t, "member-cloud").Data[member.KubeconfigKey]) }
	renewals := func() int {
		return len(f.probes.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Resource == "secrets" }))
	}
	testbed.Must(t, testbed.Equal("renewals of a new token", renewals(), 0))

	// The hub's first attempt to store the new token fails.
	first, since := stored(), read(t, f.hub, member.Cluster, "", "cloud", "{.status.conditions[0].lastTransitionTime}")
	f.probes.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.IsWrite() && r.Resource == "secrets" {
			return testbed.Answer(http.StatusBadRequest, 0), nil
		}
		return send()
	})
	f.age(t, tokenCap/4, "")
	f.probes.AwaitProblem(t, "token of cloud")
	f.probes.Disturb(nil)
	testbed.Eventually(t, func() error {
		expires, _ := time.Parse(time.RFC3339, read(t, f.hub, member.Cluster, "", "cloud", "{.status.credentialsExpire}"))
		return testbed.Equal("a new token, for as long as the member allows", stored() != first && (time.Until(expires)-tokenCap).Abs() < time.Minute, true)
	})
	done := renewals()
	testbed.Consistently(t, time.Second, func() error { return testbed.Equal("renewals", renewals(), done) })
	await(t, f.hub, member.Cluster, "", "cloud", readiness+" {.status.conditions[0].lastTransitionTime}", "ClusterReady "+since)
	runs, err := os.ReadFile(f.plugin)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal("runs of the plugin", string(runs), "run\n"))
	token := strings.Fields(stored())
	if strings.Contains(f.probes.Log(), token[len(token)-1]) {
		t.Error("the token is in the log")
	}

	// The hub was down for longer than the token lasted.
	spoiled := strings.Replace(stored(), "token: ", "token: x", 1)
	f.age(t, 2*tokenCap, fmt.Sprintf(`"kubeconfig":%q`, base64.StdEncoding.EncodeToString([]byte(spoiled))))
	f.awaitCluster(t, "cloud", "CredentialsExpired")
	// A member that has an account keeps it, even if these credentials could be stored.
	f.must(t, "join", "cloud", "--member-kubeconfig", f.cloud.Kubeconfig)
	f.awaitCluster(t, "cloud", "ClusterReady")
	testbed.Must(t, testbed.Equal("the administrator's key is stored", strings.Contains(stored(), "client-key"), false))
	f.must(t, "join", "cloud", "--member-kubeconfig", f.cloudKubeconfig, "--allow-impersonation")
	testbed.Eventually(t, func() error {
		return testbed.Equal("rights that have not followed", len(f.lacks(t, impersonate, rbac.May(kind.Secret, rbac.Patch))), 0)
	})

	name, role := f.account.ObjectName(), f.account.RoleName()
	testbed.Must(t, contains(f.must(t, "unjoin", "cloud"),
		fmt.Sprintf("Deleted there: ClusterRole %s, ServiceAccount flyball-system/%s.", role, name),
		fmt.Sprintf("garbage collector: ClusterRoleBinding %s, Role flyball-system/%[1]s, RoleBinding flyball-system/%[1]s.", role)))
	want := []string{"clusterrolebindings of ClusterRole", "rolebindings of ServiceAccount", "roles of ServiceAccount"}
	if left := f.leftIn(t, f.cloud); !slices.Equal(left, want) {
		t.Errorf("left in the member: %v, want %v", left, want)
	}

	// Nothing can be removed from a member that does not answer.
	f.must(t, "join", "cloud", "--member-kubeconfig", f.cloud.Kubeconfig, "--account")
	_, err = f.hub.Dynamic.Resource(member.Cluster.Source().GroupVersionResource).Patch(t.Context(), "cloud", types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"server":"https://%s"}}`, testbed.FreeAddress(t)), metav1.PatchOptions{})
	testbed.Must(t, err)
	out := f.must(t, "unjoin", "cloud")
	testbed.Must(t, contains(out, "Still there: ClusterRole "+role, "RoleBinding flyball-system/"+role+".", "connection refused"))
	testbed.Must(t, testbed.Equal("objects left", len(f.leftIn(t, f.cloud)), 5))
	_, removal, _ := strings.Cut(out, "  kubectl ")
	f.cloud.Kubectl(t, strings.Fields(removal)...)
	testbed.Must(t, testbed.Equal("objects left after the command that it gave", len(f.leftIn(t, f.cloud)), 0))
}

// leftIn names the resource of each of the account's objects in a member, and the kind of its owner.
func (f *fleet) leftIn(t *testing.T, bed *testbed.Bed) (left []string) {
	t.Helper()
	for _, name := range []string{
		"clusterrolebindings.v1.rbac.authorization.k8s.io", "clusterroles.v1.rbac.authorization.k8s.io", "deployments.v1.apps",
		"rolebindings.v1.rbac.authorization.k8s.io", "roles.v1.rbac.authorization.k8s.io", "secrets.v1.", "serviceaccounts.v1.",
	} {
		resource, _ := schema.ParseResourceArg(name)
		list, err := bed.Dynamic.Resource(*resource).List(t.Context(), metav1.ListOptions{LabelSelector: f.account.Selector()})
		testbed.Must(t, err)
		for _, obj := range list.Items {
			owner, err := testbed.Fill("{.metadata.ownerReferences[*].kind}", &obj)
			testbed.Must(t, err)
			left = append(left, resource.Resource+" of "+owner)
		}
	}
	return left
}
