package wire

import (
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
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
	r := &renewer{load: load}
	if r.inUse, err = credentialsOf(config); err != nil {
		return nil, err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return renewing{r, next} })
	return config, nil
}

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
	renewed atomic.Pointer[http.RoundTripper]

	mu     sync.Mutex
	inUse  *rest.Config
	loaded time.Time
}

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
	config.TLSClientConfig, config.DisableCompression = fresh.TLSClientConfig, true
	transport, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	r.inUse = fresh
	if old := r.renewed.Swap(&transport); old != nil {
		utilnet.CloseIdleConnectionsFor(*old)
	}
	klog.InfoS("using renewed credentials", "server", config.Host)
	return nil
}

// renewing lies directly on a client's own transport, which it bypasses after a renewal.
type renewing struct {
	*renewer
	first http.RoundTripper
}

func (t renewing) RoundTrip(r *http.Request) (*http.Response, error) {
	next := t.first
	if renewed := t.renewed.Load(); renewed != nil {
		next, r = *renewed, utilnet.CloneRequest(r)
		r.Header.Del("Authorization")
	}
	response, err := next.RoundTrip(r)
	// A proxy refuses an expired certificate in the handshake, and so does this process a server under a new authority.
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
		return *renewed
	}
	return t.first
}
