package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/metrics"
)

// Routes serves an engine's health and metrics, and if asked its profiles.
func Routes(engine *loop.Engine, profiling bool) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, r *http.Request) {
		switch err := engine.Alive(); {
		case err == nil:
			_, _ = io.WriteString(w, "ok")
		case r.URL.Query().Has("verbose"):
			http.Error(w, "not alive: "+err.Error(), http.StatusServiceUnavailable)
		default:
			http.Error(w, "not alive", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ready, details := readiness(engine.Joined(), engine.Reports())
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		verdict := "ok"
		if !ready {
			verdict = "not ready"
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		if r.URL.Query().Has("verbose") {
			verdict = details + missingDetails(engine.Missing()) + verdict + "\n"
		}
		_, _ = io.WriteString(w, verdict)
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	if profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

// DetailsFor has a verbose probe answered as a plain one unless the caller is allowed more. Anyone may
// probe, but the details name controllers, objects and errors.
func DetailsFor(next http.Handler, allowed func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Has("verbose") && !allowed(r) {
			query.Del("verbose")
			r = r.Clone(r.Context())
			r.URL.RawQuery = query.Encode()
		}
		next.ServeHTTP(w, r)
	})
}

// readiness fails for what a rollout should wait on: no Lease, caches that are filling, a stuck
// controller, a key that has never been read. What is only degraded is listed and passes, since a new replica would fare no better.
func readiness(joined error, reports []health.Report) (ready bool, details string) {
	var b strings.Builder
	ready = true
	line := func(ok bool, name, text string) {
		mark := "[+]"
		if !ok {
			mark, ready = "[-]", false
		}
		fmt.Fprintf(&b, "%s%s %s\n", mark, name, text)
	}
	if joined != nil {
		line(false, "lease", joined.Error())
	} else {
		line(true, "lease", "held")
	}
	for _, r := range reports {
		switch {
		case r.Stuck != "":
			line(false, r.Controller, "stuck: "+r.Stuck)
		case r.Unread != "":
			line(false, r.Controller, "has not read its files: "+r.Unread)
		default:
			line(r.State != health.Starting, r.Controller, string(r.State))
		}
		for _, p := range r.Problems {
			fmt.Fprintf(&b, "[!]%s degraded: %s: %s\n", r.Controller, p.Subject, p.Message)
		}
	}
	return ready, b.String()
}

// Serve answers on the listener until stop is called.
func Serve(listener net.Listener, handler http.Handler) (stop func()) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			loop.Log(context.Background()).Error("stopped serving", "address", listener.Addr(), "cause", err)
		}
	}()
	return func() {
		_ = server.Close()
		<-done
	}
}
