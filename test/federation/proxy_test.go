package federation

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/test/testbed"
)

// memberBed is a member cluster, and the loopback proxy through which flyball reaches it.
type memberBed struct {
	*testbed.Bed
	name    string
	traffic *testbed.Traffic
	proxy   *httptest.Server
	token   atomic.Value
	down    atomic.Bool
}

func newMember(t *testing.T, bed *testbed.Bed, name string) *memberBed {
	t.Helper()
	m := &memberBed{Bed: bed, name: name, traffic: &testbed.Traffic{}}
	m.token.Store("first")
	target, err := url.Parse(bed.REST.Host)
	testbed.Must(t, err)
	transport, err := rest.TransportFor(bed.REST)
	testbed.Must(t, err)
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{Transport: m.traffic.Wrap(transport), FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Authorization")
	}}
	m.proxy = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case m.down.Load():
			panic(http.ErrAbortHandler)
		case r.Header.Get("Authorization") != "Bearer "+m.token.Load().(string):
			w.WriteHeader(http.StatusUnauthorized)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	m.proxy.EnableHTTP2, m.proxy.Config.ErrorLog = true, quiet
	m.proxy.StartTLS()
	t.Cleanup(func() {
		m.cut()
		m.proxy.Close()
	})
	return m
}

// cut makes the member unreachable, until mend.
func (m *memberBed) cut() {
	m.down.Store(true)
	m.proxy.CloseClientConnections()
}

func (m *memberBed) mend() { m.down.Store(false) }

// kubeconfig leads through the proxy, with the token that it takes now.
func (m *memberBed) kubeconfig() clientcmdapi.Config {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.proxy.Certificate().Raw})
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: m.proxy.URL, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"c": {Token: m.token.Load().(string)}},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		CurrentContext: "c",
	}
}

func save(t *testing.T, kubeconfig clientcmdapi.Config) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	testbed.Must(t, clientcmd.WriteToFile(kubeconfig, path))
	return path
}
