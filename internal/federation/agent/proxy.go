package agent

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// proxy passes the hub's requests to the member's API server, and to nothing else.
type proxy struct{ httputil.ReverseProxy }

func newProxy(config *rest.Config, log *slog.Logger) (*proxy, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	return &proxy{httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			// The transport adds the agent's own credentials only where there are none.
			r.Out.Header.Del("Authorization")
		},
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			status := apierrors.NewServiceUnavailable("the agent cannot reach the member's API server: " + err.Error()).Status()
			status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(int(status.Code))
			_ = json.NewEncoder(w).Encode(status) // The hub has gone if this fails.
		},
	}}, nil
}

// serve answers on the tunnel's streams until it or ctx ends, and closes it.
func (p *proxy) serve(ctx context.Context, session net.Listener) error {
	server := &http.Server{
		Handler: p, Protocols: tunnel.HTTP2(), ErrorLog: p.ErrorLog, ReadHeaderTimeout: tunnel.GreetingTimeout,
		// Each watch takes a stream.
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 1000},
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	return server.Serve(session)
}
