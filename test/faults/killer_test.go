//go:build extended

package faults

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/test/testbed"
)

// runCommand runs a command of flyball's as the cluster's administrator, and returns its output and exit status.
func runCommand(t *testing.T, bed *testbed.Bed, args ...string) (string, int) {
	cmd := testbed.Command(*subject, append(args, "--kubeconfig", bed.Kubeconfig)...)
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// killer stands before API servers. It lets one fatal write through, loses its answer, and refuses all later ones until the process is buried.
type killer struct {
	aimsAt func(testbed.Request) bool

	mu  sync.Mutex
	hit bool
	// seen has the answers so far. A write that is answered as before has changed nothing, and each process would die of it.
	seen   sets.Set[[sha256.Size]byte]
	writes []string
}

func newKiller(aimsAt func(testbed.Request) bool) *killer {
	return &killer{aimsAt: aimsAt, seen: sets.New[[sha256.Size]byte]()}
}

// before starts a proxy with the credentials, and returns a kubeconfig for it.
func (k *killer) before(t *testing.T, as *rest.Config) string {
	transport, err := rest.TransportFor(as)
	testbed.Must(t, err)
	target, err := url.Parse(as.Host)
	testbed.Must(t, err)
	traffic := &testbed.Traffic{}
	traffic.Disturb(k.pass)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: traffic.Wrap(transport), ErrorLog: quietLog,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	server.EnableHTTP2 = true
	server.Config.ErrorLog = quietLog
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return testbed.Kubeconfig(t, &rest.Config{Host: server.URL, BearerToken: "none", TLSClientConfig: rest.TLSClientConfig{CAData: certificateOf(server)}})
}

func (k *killer) pass(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
	if !r.IsWrite() || r.Resource == "leases" || r.Resource == "events" {
		return send()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.hit {
		return nil, errCut
	}
	response, err := send()
	if err != nil || response.StatusCode/100 != 2 || !k.aimsAt(r) {
		return response, err
	}
	answer, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(answer))
	if k.seen.Has(sha256.Sum256(answer)) {
		return response, nil
	}
	k.seen.Insert(sha256.Sum256(answer))
	k.hit = true
	k.writes = append(k.writes, fmt.Sprintf("%s %s/%s %s", r.Verb, r.Resource, r.Name, r.Subresource))
	return nil, errCut
}

func (k *killer) struck() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.hit
}

// bury ends the process that has been struck, and lets the next one write.
func (k *killer) bury(t *testing.T, hub *testbed.Bed, process *testbed.Running) {
	process.Kill()
	if log := process.Log(t); alarming.MatchString(log) || refused.MatchString(log) {
		t.Fatalf("flyball printed:\n%s", log)
	}
	// It is dead, so nobody need wait for its Lease.
	testbed.Must(t, hub.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(t.Context(), "flyball-process-0", metav1.DeleteOptions{}))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.hit = false
}

func (k *killer) kills() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.writes)
}
