package fleet

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// both leaves out the members that other tests add.
const both = "--member-selector=site"

// controls would clear the screen and forge a row.
const controls = "a\x1b[2J\tb\ncloud\u009b\x7f"

// furnish gives each member a namespace "shop" with pods, on a Node whose kubelet answers each request for a log with that request.
func (f *fleet) furnish(t *testing.T) {
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, strings.TrimPrefix(r.URL.RequestURI(), "/containerLogs/shop/"))
		if strings.HasSuffix(r.URL.Path, "/noisy") {
			fmt.Fprint(w, "\x1b[2J\rcloud  forged\u009b\tend\r\nunfinished")
		}
		if r.URL.Query().Has("follow") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(func() {
		kubelet.CloseClientConnections()
		kubelet.Close()
	})
	_, port, _ := net.SplitHostPort(kubelet.Listener.Addr().String())
	pod := func(name, app string, grace int) string {
		return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}}, spec: {nodeName: node, terminationGracePeriodSeconds: %d, containers: [{name: main, image: i}, {name: noisy, image: i}]}}
`, name, app, grace)
	}
	for bed, pods := range map[*testbed.Bed]string{f.cloud: pod("web-1", "web", 100) + pod("web-2", "web", 9), f.edge: pod("web-3", "web", 20) + pod("db", "db", 30)} {
		bed.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: v1, kind: Node, metadata: {name: node}}")
		status := `{"status":{"addresses":[{"type":"InternalIP","address":"127.0.0.1"}],"daemonEndpoints":{"kubeletEndpoint":{"Port":` + port + `}}}}`
		_, err := bed.Client.CoreV1().Nodes().Patch(t.Context(), "node", types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
		testbed.Must(t, err)
		bed.Apply(t, "shop", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: i}]}}}}
`+pods)
	}
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "e"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "db"}, Message: controls,
	}
	_, err := f.edge.Client.CoreV1().Events("shop").Create(t.Context(), event, metav1.CreateOptions{})
	testbed.Must(t, err)
}

var ages = regexp.MustCompile(`\b(\d+m)?\d+s\b`)

// words returns the text with single spaces, AGE for each age, and | between the lines.
func words(text string) string {
	var lines []string
	for line := range strings.Lines(ages.ReplaceAllString(text, "AGE")) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(lines, "|")
}

func (f *fleet) testGet(t *testing.T) {
	columns := filepath.Join(t.TempDir(), "columns")
	testbed.Must(t, os.WriteFile(columns, []byte("\ufeffPOD  APP\r\nmetadata.name  {.metadata.labels.app}\r\n\r\n"), 0o600))
	for args, want := range map[string]string{
		"pods --chunk-size=1": "MEMBER NAME READY STATUS RESTARTS AGE|cloud web-1 0/2 Pending 0 AGE|cloud web-2 0/2 Pending 0 AGE|" +
			"edge db 0/2 Pending 0 AGE|edge web-3 0/2 Pending 0 AGE",
		"po -A -l app=db -L app --show-kind": "MEMBER NAMESPACE NAME READY STATUS RESTARTS AGE APP|edge shop pod/db 0/2 Pending 0 AGE db",
		"deploy web -o wide --no-headers":    "cloud web 0/1 0 0 AGE main i app=web|edge web 0/1 0 0 AGE main i app=web",
		"pod/db deployments.v1.apps/web": "MEMBER NAME READY STATUS RESTARTS AGE|edge pod/db 0/2 Pending 0 AGE||" +
			"MEMBER NAME READY UP-TO-DATE AVAILABLE AGE|cloud deployment.apps/web 0/1 0 0 AGE|edge deployment.apps/web 0/1 0 0 AGE",
		"all -o name --member cloud":                                                   "cloud pod/web-1|cloud pod/web-2|cloud deployment.apps/web",
		"nodes -A -o name --field-selector metadata.name=node":                         "cloud node/node|edge node/node",
		"pods -o name --sort-by .spec.terminationGracePeriodSeconds":                   "cloud pod/web-2|edge pod/web-3|edge pod/db|cloud pod/web-1",
		"pods web-1 web-3 --sort-by spec.terminationGracePeriodSeconds":                "MEMBER NAME READY STATUS RESTARTS AGE|edge web-3 0/2 Pending 0 AGE|cloud web-1 0/2 Pending 0 AGE",
		"pod db -o custom-columns=C:.spec.containers[*].name,X:.spec.none":             "MEMBER C X|edge main,noisy <none>",
		"pod db -o custom-columns-file=" + columns:                                     "MEMBER POD APP|edge db db",
		`deploy -o jsonpath={.items[*].metadata.annotations.flyball\.io/member}`:       "cloud edge",
		"pod db --template {{range.items}}{{.kind}}{{.metadata.managedFields}}{{end}}": "Pod<no value>",
		"pod nobody --ignore-not-found":                                                "",
		"events --no-headers":                                                          `edge <unknown> pod/db a\x1b[2J\tb\ncloud\u009b\x7f`,
		"events -o jsonpath={.items[0].message}":                                       "a\\x1b[2J b|cloud\\u009b\x7f",
	} {
		// On a busy machine a member may answer after the others' rows are out, which changes the order.
		testbed.Eventually(t, func() error {
			return testbed.Equal("get "+args, words(f.must(t, append([]string{"get", both, "-n", "shop"}, strings.Fields(args)...)...)), want)
		})
	}

	for _, format := range []string{"json", "yaml", "kyaml"} {
		out := f.must(t, "get", both, "-n", "shop", "events", "-o", format)
		var list corev1.EventList
		testbed.Must(t, yaml.Unmarshal([]byte(strings.ReplaceAll(out, "\x7f", `\u007f`)), &list))
		if len(list.Items) != 1 || list.Items[0].Message != controls || strings.ContainsAny(out, "\x1b\u009b") {
			t.Errorf("-o %s has changed the text, or left it for the terminal: %q", format, out)
		}
	}

	f.fails(t, "no member has pod/nobody", "get", both, "-n", "shop", "pod", "db", "nobody")
	f.fails(t, `edge: it has no resource type "widgets"`, "get", both, "widgets")
	f.fails(t, `cannot get resource "deployments/scale"`, "get", both, "-n", "shop", "deploy/web", "--subresource", "scale")
	f.fails(t, `unknown member "egde"`, "get", "pods", "--member", "egde")
	// Only cloud's account was made without Secrets.
	r := f.fails(t, "cloud: secrets is forbidden", "get", both, "-n", member.Namespace, "secrets", "-o", "name")
	testbed.Must(t, testbed.Equal("the other's answer", words(r.out.String()), "edge secret/"+f.account.ObjectName()))
}

func (f *fleet) testWatch(t *testing.T) {
	const account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, labels: {watched: 'yes'}}}"
	f.cloud.Apply(t, "default", fmt.Sprintf(account, "first"))
	table := f.start(t, "get", both, "sa", "-l", "watched", "-w", "--output-watch-events")
	objects := f.start(t, "get", both, "sa", "-l", "watched", "-w", "-o", `jsonpath={.metadata.annotations.flyball\.io/member}/{.metadata.name}{"\n"}`)
	table.out.await(t, "first")
	objects.out.await(t, "first")
	f.edge.Apply(t, "default", fmt.Sprintf(account, "second"))
	table.out.await(t, "second")
	objects.out.await(t, "cloud/first\nedge/second\n")
	testbed.Must(t, f.edge.Client.CoreV1().ServiceAccounts("default").Delete(t.Context(), "second", metav1.DeleteOptions{}))
	table.out.await(t, "DELETED")
	table.cancel()
	<-table.ended
	testbed.Must(t, testbed.Equal("the watch", fmt.Sprint(words(table.out.String()), &table.err, table.status),
		"EVENT MEMBER NAME AGE|ADDED cloud first AGE|ADDED edge second AGE|DELETED edge second AGE 0"))
}

func (f *fleet) testLogs(t *testing.T) {
	for args, want := range map[string]string{
		"db":                    "edge   db/main\n",
		"-l app=web":            "cloud  web-1/main?tailLines=10\ncloud  web-2/main?tailLines=10\nedge   web-3/main?tailLines=10\n",
		"deploy/web --tail 3":   "cloud  web-1/main?tailLines=3\nedge   web-3/main?tailLines=3\n",
		"deploy/web --all-pods": "cloud  [pod/web-1/main] web-1/main\ncloud  [pod/web-2/main] web-2/main\nedge   [pod/web-3/main] web-3/main\n",
		"web-1 --all-containers --prefix --limit-bytes 500 --member cloud --tail 0": "cloud  [pod/web-1/main] web-1/main?limitBytes=500&tailLines=0\n" +
			"cloud  [pod/web-1/noisy] \\x1b[2J\\rcloud  forged\\u009b\tend\ncloud  [pod/web-1/noisy] unfinished\ncloud  [pod/web-1/noisy] web-1/noisy?limitBytes=500&tailLines=0\n",
		"db noisy": "edge   \\x1b[2J\\rcloud  forged\\u009b\tend\nedge   db/noisy\nedge   unfinished\n",
		"db -p --since 90s --timestamps --limit-bytes 500": "edge   db/main?limitBytes=500&previous=true&sinceSeconds=90&timestamps=true\n",
	} {
		out := f.must(t, append([]string{"logs", both, "-n", "shop"}, strings.Fields(args)...)...)
		// The API server may add a parameter of its own.
		out = strings.NewReplacer("?stream=All\n", "\n", "stream=All&", "", "&stream=All", "").Replace(out)
		if got := strings.Join(slices.Sorted(strings.Lines(out)), ""); got != want {
			t.Errorf("logs %s:\n got %q\nwant %q", args, got, want)
		}
	}
	f.fails(t, "no member has a pod of pods/nobody", "logs", both, "-n", "shop", "nobody")
	f.fails(t, "edge: pod/db/other: container other is not valid", "logs", both, "-n", "shop", "db", "-c", "other")

	r := f.start(t, "logs", both, "-n", "shop", "-l", "app=web", "-f", "--max-log-requests=1")
	r.out.await(t, "edge   web-3/main?follow=true")
	r.err.await(t, "cloud: it has 2 logs to follow")
}

// testCredentials acts as someone who may list the members, and who in edge may list pods.
func (f *fleet) testCredentials(t *testing.T) {
	const grant = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: dev}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: dev}, rules: [{apiGroups: [%q], resources: [%s], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: dev},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dev}, subjects: [{kind: ServiceAccount, namespace: default, name: dev}]}`
	f.hub.Apply(t, "default", fmt.Sprintf(grant, "flyball.io", "clusters"))
	f.edge.Apply(t, "default", fmt.Sprintf(grant, "", "pods"))
	f.cloud.Apply(t, "default", fmt.Sprintf(grant, "", "services"))
	own := clientcmdapi.NewConfig()
	own.CurrentContext = "hub"
	for name, bed := range map[string]*testbed.Bed{"hub": f.hub, "edge": f.edge, "cloud": f.cloud} {
		own.Clusters[name] = &clientcmdapi.Cluster{Server: bed.REST.Host, CertificateAuthorityData: bed.REST.CAData}
		own.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: bed.AsAccount(t, "default", "dev").BearerToken}
		own.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: "shop"}
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testbed.Must(t, clientcmd.WriteToFile(*own, kubeconfig))

	testbed.Eventually(t, func() error {
		r := f.run(t, "get", both, "--kubeconfig", kubeconfig, "--own-contexts", "pods", "-o", "name")
		return cmp.Or(testbed.Equal("as themselves", words(r.out.String()), "edge pod/db|edge pod/web-3"), contains(r.err.String(), "cloud: pods is forbidden"))
	})
	for _, command := range [][]string{{"get", "pods"}, {"logs", "db"}} {
		r := f.fails(t, "edge: read its credentials", append(command, both, "--kubeconfig", kubeconfig)...)
		testbed.Must(t, cmp.Or(contains(r.err.String(), "cloud: read its credentials", "forbidden"), testbed.Equal("output", r.out.String(), "")))
	}
	f.fails(t, "forbidden", "logs", "-l", "app=db", "--member", "edge", "--kubeconfig", kubeconfig, "--own-contexts")
}

func (f *fleet) testSilentMember(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer silent.Close()
	f.hub.Apply(t, member.Namespace, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: silent}, data: {token: eA==, ca.crt: %s}}
---
{apiVersion: flyball.io/v1alpha1, kind: Cluster, metadata: {name: a-silent-one}, spec: {server: "http://%s", secretRef: {name: silent}}}`,
		base64.StdEncoding.EncodeToString(f.hub.REST.CAData), silent.Addr()))
	get := f.start(t, "get", "-n", "shop", "pods", "--request-timeout=1h")
	logs := f.start(t, "logs", "-n", "shop", "db", "--request-timeout=1h")
	f.fails(t, "a-silent-one: ", "get", "pods", "--member=a-silent-one", "--request-timeout=1s").err.await(t, "no answer in 1s")
	get.out.await(t, "web-1")
	get.out.await(t, "web-3")
	logs.out.await(t, "db/main")
	testbed.Must(t, testbed.Equal("complaints while it is still waited for", get.err.String()+logs.err.String(), ""))
	testbed.Must(t, f.hub.Dynamic.Resource(member.Cluster.Source().GroupVersionResource).Delete(t.Context(), "a-silent-one", metav1.DeleteOptions{}))
}
