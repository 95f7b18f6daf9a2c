package cli_test

import (
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

// frontEnd starts the front end on a free loopback port, and returns its URL.
func frontEnd(t *testing.T, args ...string) (*testbed.Running, string) {
	address := testbed.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	return background(t, linkTo(t, frontEndName), append(args, "--bind-address=127.0.0.1", "--secure-port="+port)...), "https://" + address
}

// trusting returns a client with the credentials, which takes a self-signed certificate.
func trusting(t *testing.T, config *rest.Config) *http.Client {
	config = rest.CopyConfig(config)
	config.Insecure, config.CAData = true, nil
	client, err := rest.HTTPClientFor(config)
	testbed.Must(t, err)
	return client
}

func awaitCode(t *testing.T, client *http.Client, url string, code int) (last answer) {
	t.Helper()
	testbed.Eventually(t, func() error {
		last = get(t, client, url)
		return testbed.Equal(url+": "+last.body, last.code, code)
	})
	return last
}

func kubeadmFlags(bed *testbed.Bed) []string {
	return strings.Fields(strings.ReplaceAll(`
		--allocate-node-cidrs=true
		--authentication-kubeconfig=DIR/kube-controller-manager.kubeconfig
		--authorization-kubeconfig=DIR/kube-controller-manager.kubeconfig
		--client-ca-file=DIR/pki/ca.crt
		--cluster-cidr=10.244.0.0/16
		--cluster-name=kubernetes
		--cluster-signing-cert-file=DIR/pki/ca.crt
		--cluster-signing-key-file=DIR/pki/ca.key
		--controllers=*,bootstrapsigner,tokencleaner
		--kubeconfig=DIR/kube-controller-manager.kubeconfig
		--leader-elect=true
		--requestheader-client-ca-file=DIR/pki/front-proxy-ca.crt
		--root-ca-file=DIR/pki/ca.crt
		--service-account-private-key-file=DIR/pki/sa.key
		--service-cluster-ip-range=10.96.0.0/16
		--use-service-account-credentials=true`, "DIR", bed.Dir))
}

func TestKubeadmCommandLine(t *testing.T) {
	bed := testbed.Shared(t)
	namespace := bed.Namespace(t)
	bed.ApplyObject(t, namespace, replicaSet("web", 2))
	release := holdLease(t, frontEndName, "the-real-one", time.Now())
	p, url := frontEnd(t, kubeadmFlags(bed)...)
	anonymous, administrator := trusting(t, &rest.Config{}), trusting(t, bed.REST)

	p.AwaitLog(t, "waiting for the-real-one")
	awaitCode(t, anonymous, url+"/healthz", http.StatusOK)
	testbed.Must(t, testbed.Equal("pods while the incumbent leads", len(bed.Pods(t, namespace)), 0))
	contains(t, get(t, administrator, url+"/metrics").body, `leader_election_master_status{name="kube-controller-manager"} 0`)

	release()
	awaitStatus(t, "replicaset-controller", status.Active, 1, 0)
	ca, err := os.ReadFile(filepath.Join(bed.Dir, "pki", "ca.crt"))
	testbed.Must(t, err)
	testbed.Eventually(t, func() error {
		published, err := bed.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		return cmp.Or(err, testbed.Equal("CA", published.Data["ca.crt"], string(ca)), testbed.Equal("pods", len(bed.Pods(t, namespace)), 2))
	})
	holder := func() string {
		lease, err := bed.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), frontEndName, metav1.GetOptions{})
		testbed.Must(t, err)
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	contains(t, holder(), "flyball_")

	stranger := bed.AsAccount(t, namespace, "default")
	scraper := bed.Grant(t, rbac.Needs{Slice: "scraper"})
	bed.Apply(t, "", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: scraper}
subjects: [{kind: ServiceAccount, namespace: flyball-system, name: flyball-scraper}]
roleRef: {kind: ClusterRole, name: "system:monitoring"}
`)
	awaitCode(t, anonymous, url+"/livez", http.StatusOK)
	testbed.Must(t, testbed.Equal("what anyone sees", awaitCode(t, anonymous, url+"/readyz?verbose", http.StatusOK).body, "ok"))
	contains(t, get(t, administrator, url+"/readyz?verbose").body, "[+]replicaset-controller active")
	for _, path := range []string{"/readyz?verbose", "/readyz?verbose=1&x", "/readyz?%76erbose", "/healthz?verbose"} {
		testbed.Must(t, testbed.Equal("what an account without rights sees at "+path, get(t, trusting(t, stranger), url+path).body, "ok"))
		testbed.Eventually(t, func() error {
			return testbed.Equal("a scraper sees the list at "+path, strings.Contains(get(t, trusting(t, scraper), url+path).body, "[+]replicaset-controller "), true)
		})
	}
	for _, path := range []string{"/metrics/slis", "/configz", "/flagz", "/statusz", "/debug/flags/v", "/healthz/leaderElection"} {
		awaitCode(t, anonymous, url+path, http.StatusForbidden)
		awaitCode(t, trusting(t, stranger), url+path, http.StatusForbidden)
	}
	awaitCode(t, trusting(t, scraper), url+"/metrics/slis", http.StatusOK)
	awaitCode(t, anonymous, url+"/metrics", http.StatusForbidden)
	awaitCode(t, trusting(t, stranger), url+"/metrics", http.StatusForbidden)
	awaitCode(t, trusting(t, &rest.Config{BearerToken: "made-up"}), url+"/metrics", http.StatusUnauthorized)
	contains(t, awaitCode(t, trusting(t, scraper), url+"/metrics", http.StatusOK).body,
		`leader_election_master_status{name="kube-controller-manager"} 1`, `running_managed_controllers{manager="kube-controller-manager",name="replicaset-controller"} 1`,
		`workqueue_adds_total{name="replicaset"}`, "workqueue_depth{", "workqueue_queue_duration_seconds_bucket{", "rest_client_requests_total{",
		"rest_client_request_duration_seconds_bucket{", "process_resident_memory_bytes", "process_cpu_seconds_total", "go_goroutines")
	awaitCode(t, trusting(t, scraper), url+"/debug/pprof/", http.StatusForbidden)
	awaitCode(t, administrator, url+"/debug/pprof/", http.StatusOK)

	testbed.Must(t, p.End(syscall.SIGTERM))
	testbed.Must(t, testbed.Equal("holder after a stop", holder(), ""))
	if log := p.Log(t); strings.Contains(log, "is forbidden: User") || strings.Contains(log, "has no effect") {
		t.Error("stock RBAC does not suffice, or one of kubeadm's flags is inert")
	}
}

// It is given every flag that upstream's help lists, at upstream's default, and those that the help hides.
func TestEveryFlagIsAccepted(t *testing.T) {
	bed := testbed.Shared(t)
	listed, err := os.ReadFile(testbed.Root("internal", "frontend", "kcm", "testdata", "flags.txt"))
	testbed.Must(t, err)
	args := []string{"--concurrent-service-syncs=1", "--allow-untagged-cloud", "--node_sync_period=1s", ""}
	unset := map[string]string{"": "false", "duration": "0s", "int": "0", "int32": "0", "Level": "0", "quantity": "0"}
	special := map[string]string{
		"kubeconfig": bed.Kubeconfig, "controllers": "replicaset", "logging-format": "json", "kube-api-content-type": "application/json", "profiling": "false",
		"leader-elect-resource-name": "another", "feature-gates": "kube:ContextualLogging=true,OfTheKubelet=false", "version": "false",
		"tls-cert-file": filepath.Join(bed.Dir, "pki", "apiserver.crt"), "tls-private-key-file": filepath.Join(bed.Dir, "pki", "apiserver.key"),
		"tls-sni-cert-key": filepath.Join(bed.Dir, "pki", "apiserver.crt") + "," + filepath.Join(bed.Dir, "pki", "apiserver.key"), "tls-curve-preferences": "23",
		"client-ca-file": filepath.Join(bed.Dir, "pki", "ca.crt"), "allow-metric-labels": "workqueue_depth,name=other", "disabled-metrics": "go_goroutines",
	}
	for line := range strings.Lines(string(listed)) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		args = append(args, "--"+f[0]+"="+cmp.Or(special[f[0]], strings.Trim(f[2], "[]"), unset[f[1]]))
	}
	namespace := bed.Namespace(t)
	bed.ApplyObject(t, namespace, replicaSet("web", 1))
	p, url := frontEnd(t, args...)
	testbed.Eventually(t, func() error { return testbed.Equal("pods", len(bed.Pods(t, namespace)), 1) })

	// This client verifies the certificate that the front end was given.
	verifying, err := rest.HTTPClientFor(bed.REST)
	testbed.Must(t, err)
	metrics := awaitCode(t, verifying, url+"/metrics", http.StatusOK).body
	contains(t, metrics, `workqueue_depth{name="unexpected"}`, `leader_election_master_status{name="another"} 1`)
	testbed.Must(t, testbed.Equal("a disabled metric is served", strings.Contains(metrics, "go_goroutines"), false))
	awaitCode(t, verifying, url+"/debug/pprof/", http.StatusNotFound)
	awaitCode(t, verifying, url+"/debug/flags/v", http.StatusNotFound)
	testbed.Must(t, p.End(syscall.SIGTERM))
	for line := range strings.Lines(p.Log(t)) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	for _, idle := range []string{"--min-resync-period", "--concurrent-service-syncs", "OfTheKubelet"} {
		testbed.Must(t, testbed.Equal("warnings of "+idle, strings.Count(p.Log(t), idle), 1))
	}
}

func TestFrontEndAtStart(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	stock := "--kubeconfig=" + filepath.Join(bed.Dir, frontEndName+".kubeconfig")
	t.Run("waits for the API server", func(t *testing.T) {
		t.Parallel()
		p, url := frontEnd(t, stock, "--master=https://"+testbed.FreeAddress(t))
		p.AwaitLog(t, "connection refused")
		awaitCode(t, trusting(t, &rest.Config{}), url+"/healthz", http.StatusOK)
		awaitCode(t, trusting(t, &rest.Config{}), url+"/readyz", http.StatusServiceUnavailable)
		testbed.Must(t, p.End(syscall.SIGTERM))
	})
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	t.Cleanup(func() { busy.Close() })
	_, port, _ := net.SplitHostPort(busy.Addr().String())
	for want, flag := range map[string]string{
		"--use-service-account-credentials": "--controllers=replicaset",
		"address already in use":            "--secure-port=" + port,
		"--kubeconfig":                      "--kubeconfig=/no/such/file",
		"log format":                        "--logging-format=xml",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			p := background(t, linkTo(t, frontEndName), stock, "--bind-address=127.0.0.1", "--secure-port=0", flag)
			err := p.Wait()
			if _, last, _ := strings.Cut(p.Log(t), "flyball: "); err == nil || !strings.Contains(last, want) {
				t.Errorf("ended with %v: %s", err, last)
			}
		})
	}
}
