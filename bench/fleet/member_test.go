//go:build extended

package fleet

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/test/testbed"
)

// hubNamespace is as long as each member's stand-in for it, so that one can replace the other even in protobuf.
const hubNamespace = "fleet-hub"

// member is a proxy that makes one namespace of a shared API server look like a cluster.
type member struct {
	name, kubeconfig string
	// hung makes it take requests and answer none.
	hung atomic.Bool
}

var paths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func newMember(t *testing.T, n int, backend *testbed.Bed, traffic *testbed.Traffic) *member {
	m := &member{name: fmt.Sprintf("fleet-%03d", n)}
	// A cluster is known by the UID of its kube-system.
	identity := "identity-" + m.name
	backend.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+identity+"}}")
	config := rest.CopyConfig(backend.REST)
	config.DisableCompression = true
	transport, err := rest.TransportFor(config)
	testbed.Must(t, err)
	target, err := url.Parse(config.Host)
	testbed.Must(t, err)
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Transport: traffic.Wrap(transport), FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
			r.Out.Header.Del("Accept-Encoding")
			m.confine(r.Out, identity)
		},
		ModifyResponse: func(r *http.Response) error {
			r.Body = &replacer{ReadCloser: r.Body, from: []byte(m.name), to: []byte(hubNamespace)}
			return nil
		},
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if m.hung.Load() {
			<-r.Context().Done()
			return
		}
		forward.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	m.kubeconfig = testbed.Kubeconfig(t, &rest.Config{Host: server.URL, BearerToken: "none", TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
	return m
}

// confine aims the request at the member's own namespace.
func (m *member) confine(r *http.Request, identity string) {
	if r.Body != nil {
		r.Body = &replacer{ReadCloser: r.Body, from: []byte(hubNamespace), to: []byte(m.name)}
	}
	info, err := paths.NewRequestInfo(r)
	everywhere := err == nil && info.IsResourceRequest && info.Namespace == "" && info.Name == ""
	switch {
	case !everywhere:
		r.URL.Path = strings.NewReplacer(hubNamespace, m.name, "kube-system", identity).Replace(r.URL.Path)
	case info.Resource == "namespaces":
		query := r.URL.Query()
		query.Set("fieldSelector", "metadata.name="+m.name)
		r.URL.RawQuery = query.Encode()
	case info.Resource != "nodes":
		r.URL.Path = strings.TrimSuffix(r.URL.Path, info.Resource) + "namespaces/" + m.name + "/" + info.Resource
	}
}

// replacer replaces a word in a stream. It holds back only what may be the start of that word.
type replacer struct {
	io.ReadCloser
	from, to    []byte
	ready, held []byte
	err         error
}

func (r *replacer) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil {
		var n int
		n, r.err = r.ReadCloser.Read(p)
		text := bytes.ReplaceAll(append(r.held, p[:n]...), r.from, r.to)
		keep := min(len(r.from)-1, len(text))
		for keep > 0 && (r.err != nil || !bytes.HasSuffix(text, r.from[:keep])) {
			keep--
		}
		r.ready, r.held = text[:len(text)-keep], bytes.Clone(text[len(text)-keep:])
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
