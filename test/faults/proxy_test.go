//go:build extended

package faults

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/test/faults/checker"
	"github.com/flyball-io/flyball/test/testbed"
)

// proxy is the loopback address at which one process reaches the hub, or all of them a member.
type proxy struct {
	certificates
	rig      *rig
	cluster  *cluster
	listener *listener
	// asAccount carries the requests that come with the proxy's certificate, and withToken those that bring a token.
	asAccount, withToken http.RoundTripper
	// leasesCut cuts the process off from all Leases, so that only its own clock can tell it to stop.
	leasesCut atomic.Bool
	// tooOld holds the watches that are to be told that their version is too old.
	tooOld sync.Map
	// watches holds the function that ends each open watch.
	watches sync.Map
}

var (
	errCut   = errors.New("the connection is cut")
	quietLog = log.New(io.Discard, "", 0)
	paths    = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
)

// newProxy writes a kubeconfig with a certificate that stands for the given credentials.
func (g *rig) newProxy(t testing.TB, c *cluster, as *rest.Config) *proxy {
	transportFor := func(config *rest.Config) http.RoundTripper {
		config.DisableCompression = true
		transport, err := rest.TransportFor(config)
		testbed.Must(t, err)
		return transport
	}
	p := &proxy{rig: g, cluster: c, asAccount: transportFor(rest.CopyConfig(as)), withToken: transportFor(rest.AnonymousClientConfig(as))}
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: p, ErrorLog: quietLog,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: *c.server.Load()})
			r.Out.Header.Del("Accept-Encoding")
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	p.listener = &listener{Listener: server.Listener, open: map[*connection]bool{}}
	server.Listener = p.listener
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.EnableHTTP2 = true
	server.Config.ErrorLog = quietLog
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	p.server = &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: certificateOf(server)}
	p.renew(t)
	return p
}

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func hasToken(req *http.Request) bool { return req.Header.Get("Authorization") != "" }

// pass sends the request on to the API server.
func (p *proxy) pass(req *http.Request) (*http.Response, error) {
	if hasToken(req) {
		return p.withToken.RoundTrip(req)
	}
	return p.asAccount.RoundTrip(req)
}

// call is a request of flyball's that concerns a run.
type call struct {
	*run
	// counts is set for a write that is not an Event.
	counts bool
	// send passes it on. For a write that counts and succeeds, it also returns its number in the run.
	send func() (*http.Response, int, error)
}

func (p *proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	info, err := paths.NewRequestInfo(req)
	rd := p.rig.round.Load()
	switch {
	case err != nil:
		return nil, err
	case !hasToken(req) && !p.accept(req):
		return testbed.Answer(http.StatusUnauthorized, 0), nil
	case rd == nil:
		return p.pass(req)
	case info.Resource == "leases" && p.leasesCut.Load():
		return nil, errCut
	case rd.refusal.Load() != 0 && info.IsResourceRequest:
		return testbed.Answer(int(rd.refusal.Load()), 0), nil
	case info.Verb == "watch":
		return p.watch(req, rd)
	}
	writer, byController := checker.WriterOf(req.UserAgent())
	writes := byController && req.Method != http.MethodGet
	var body []byte
	if writes {
		if body, err = readInTime(req); err != nil {
			return nil, err
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		rd.awaitRelease(req.Context())
		rd.noteWrite()
		defer rd.noteWrite()
	}
	r := rd.runOf(req.URL.Path, body)
	if r == nil || !byController {
		return p.pass(req)
	}
	c := call{run: r, counts: writes && info.Resource != "events"}
	c.send = func() (*http.Response, int, error) {
		response, err := p.pass(req)
		if err != nil || !c.counts || response.StatusCode/100 != 2 {
			return response, 0, err
		}
		return response, rd.wrote(r, writer), nil
	}
	if rd.request != nil && rd.armed.Load() {
		return rd.request(rd, c)
	}
	response, _, err := c.send()
	return response, err
}

// readInTime reads a request's body. Like the API server, it counts the request's time-out from its headers.
func readInTime(req *http.Request) ([]byte, error) {
	if req.Body == nil {
		return nil, nil
	}
	began := time.Now()
	body, err := io.ReadAll(req.Body)
	if timeout, bad := time.ParseDuration(req.URL.Query().Get("timeout")); bad == nil && time.Since(began) > timeout {
		return nil, errCut
	}
	return body, err
}

func (p *proxy) watch(req *http.Request, rd *round) (*http.Response, error) {
	query := req.URL.Query()
	name := strings.Join([]string{req.URL.Path, query.Get("labelSelector"), query.Get("fieldSelector")}, " ")
	if _, expired := p.tooOld.LoadAndDelete(name); expired {
		return tooOldAnswer(), nil
	}
	ctx, cancel := context.WithCancel(req.Context())
	p.watches.Store(req, cancel)
	context.AfterFunc(ctx, func() { p.watches.Delete(req) })
	response, err := p.pass(req.WithContext(ctx))
	if err == nil && response.StatusCode == http.StatusOK && rd.watch != nil {
		rd.relay(ctx, response, name, func() { p.tooOld.Store(name, true) })
	}
	return response, err
}

// tooOldAnswer is how an API server refuses a watch from a version that it has forgotten: with a first and last event.
func tooOldAnswer() *http.Response {
	const event = `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","message":"too old resource version","reason":"Expired","code":410}}`
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(event + "\n"))}
}

// cutWatches breaks every open watch, as a lost connection would.
func (p *proxy) cutWatches() {
	for _, cancel := range p.watches.Range {
		cancel.(context.CancelFunc)()
	}
}
