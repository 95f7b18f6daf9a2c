package wire

import (
	"context"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
)

// reloadPause spaces the reads of a kubeconfig while requests fail.
const reloadPause = time.Second

// Renewing returns what load does, with credentials that follow their files. When a request is refused as
// unauthorized or gets no answer, load is called again, and what it brings serves every client of the config
// from then on. load must read the files afresh. Credentials for another server are never used.
func Renewing(load func() (*rest.Config, error)) (*rest.Config, error) {
	config, err := load()
	if err != nil {
		return nil, err
	}
	inUse, err := credentialsOf(config)
	if err != nil {
		return nil, err
	}
	r := &renewer{load: load, inUse: inUse}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return renewing{r, next} })
	return config, nil
}

// TrustLike makes a config with a bearer token of its own, such as a ServiceAccount's, trust the certificate authority
// that a config from Renewing trusts, also after a renewal. It never gets the other's credentials.
func TrustLike(config, renewed *rest.Config) {
	markOwnIdentity := func(next http.RoundTripper) http.RoundTripper { return ownIdentity{next} }
	config.WrapTransport = transport.Wrappers(renewed.WrapTransport, markOwnIdentity, config.WrapTransport)
}

// ownIdentity marks the requests that must keep their Authorization header, and get no client certificate.
type ownIdentity struct{ next http.RoundTripper }

type ownIdentityKey struct{}

func (t ownIdentity) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(r.WithContext(context.WithValue(r.Context(), ownIdentityKey{}, true)))
}

// WrappedRoundTripper lets client-go reach the transport to close its connections.
func (t ownIdentity) WrappedRoundTripper() http.RoundTripper { return t.next }

// credentialsOf returns the part of a config that a renewal may change. Files are read in, because
// client-go would reuse the connection that it made with their old contents.
func credentialsOf(config *rest.Config) (*rest.Config, error) {
	c := &rest.Config{Host: config.Host, TLSClientConfig: config.TLSClientConfig, BearerToken: config.BearerToken}
	if err := rest.LoadTLSFiles(c); err != nil {
		return nil, err
	}
	c.CAFile, c.CertFile, c.KeyFile = "", "", ""
	return c, nil
}

// renewer holds the newest credentials of a config.
type renewer struct {
	load func() (*rest.Config, error)
	// renewed carries the requests once the first credentials have been replaced.
	renewed atomic.Pointer[transports]

	mu     sync.Mutex
	inUse  *rest.Config
	loaded time.Time
}

// transports trust the same authority. Only authenticated has the credentials.
type transports struct{ authenticated, anonymous http.RoundTripper }

// reload switches to the files' credentials, if they are new.
func (r *renewer) reload() error {
	if !r.mu.TryLock() {
		return nil
	}
	defer r.mu.Unlock()
	if time.Since(r.loaded) < reloadPause {
		return nil
	}
	r.loaded = time.Now()
	config, err := r.load()
	if err != nil {
		return err
	}
	fresh, err := credentialsOf(config)
	if err != nil {
		return err
	}
	if fresh.Host != r.inUse.Host || reflect.DeepEqual(fresh, r.inUse) {
		return nil
	}
	config.TLSClientConfig = fresh.TLSClientConfig
	config.DisableCompression = true
	authenticated, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	anonymous, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err != nil {
		return err
	}
	r.inUse = fresh
	if old := r.renewed.Swap(&transports{authenticated, anonymous}); old != nil {
		utilnet.CloseIdleConnectionsFor(old.authenticated)
		utilnet.CloseIdleConnectionsFor(old.anonymous)
	}
	klog.InfoS("using renewed credentials", "server", config.Host)
	return nil
}

// renewing wraps a client's innermost transport, and bypasses it after a renewal.
type renewing struct {
	*renewer
	first http.RoundTripper
}

func (t renewing) RoundTrip(r *http.Request) (*http.Response, error) {
	next := t.first
	switch renewed := t.renewed.Load(); {
	case renewed == nil:
	case r.Context().Value(ownIdentityKey{}) != nil:
		next = renewed.anonymous
	default:
		next = renewed.authenticated
		r = utilnet.CloneRequest(r)
		r.Header.Del("Authorization")
	}
	response, err := next.RoundTrip(r)
	// An expired client certificate at a proxy, or a server under a new authority, fails in the handshake and brings no 401.
	unanswered := err != nil && r.Context().Err() == nil
	if unanswered || (err == nil && response.StatusCode == http.StatusUnauthorized) {
		if err := t.reload(); err != nil {
			klog.ErrorS(err, "cannot read the credentials again")
		}
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport to close its connections.
func (t renewing) WrappedRoundTripper() http.RoundTripper {
	if renewed := t.renewed.Load(); renewed != nil {
		return renewed.authenticated
	}
	return t.first
}
