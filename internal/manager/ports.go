package manager

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager/https"
)

// plainPort is an address that answers in plain HTTP.
type plainPort struct {
	// setting names the address in an error.
	setting, address string
	paths            []string
	// terse ignores ?verbose, whose details name controllers, objects and errors.
	terse bool
	// loopbackPaths are served only to callers on loopback.
	loopbackPaths []string

	listener net.Listener
}

func plainPorts(s config.ServeSettings) []*plainPort {
	const profiles = "/debug/pprof/"
	all := []string{"/healthz", "/livez", "/readyz", "/metrics"}
	var local []string
	switch {
	case s.Profiling:
		all = append(all, profiles)
	case s.LoopbackProfiling:
		local = []string{profiles}
	}
	return slices.DeleteFunc([]*plainPort{
		{setting: "address (--serve, or --address and --port)", address: ptr.Deref(s.Address, config.DefaultServeAddress), paths: all, loopbackPaths: local},
		{setting: "metricsAddress (--metrics-bind-address)", address: s.MetricsAddress, paths: []string{"/metrics", "/readyz"}},
		{setting: "probeAddress (--health-probe-bind-address)", address: s.ProbeAddress, paths: []string{"/healthz", "/livez", "/readyz"}, terse: true},
		{setting: "profileAddress (--pprof-bind-address)", address: s.ProfileAddress, paths: []string{profiles}},
	}, func(p *plainPort) bool { return p.address == "" })
}

// handler returns those of the routes that the port has.
func (p *plainPort) handler(routes http.Handler) http.Handler {
	mux := http.NewServeMux()
	for _, path := range p.paths {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if p.terse {
				r = r.Clone(r.Context())
				r.URL.RawQuery = ""
			}
			routes.ServeHTTP(w, r)
		})
	}
	for _, path := range p.loopbackPaths {
		mux.Handle(path, onlyToLoopback(routes))
	}
	return mux
}

// serve answers until stop is called.
func (p *plainPort) serve(routes http.Handler, log *slog.Logger) (stop func()) {
	server := &http.Server{Handler: p.handler(routes), ReadHeaderTimeout: 10 * time.Second}
	address := p.listener.Addr().String()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped serving", "address", address, "cause", err)
		}
	}()
	log.Info("serving", "address", address, "paths", p.paths)
	return func() {
		_ = server.Close()
		<-done
	}
}

func onlyToLoopback(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if caller, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !caller.Addr().IsLoopback() {
			http.Error(w, "profiles are served only to loopback, unless --profiling is given", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// ports are all that a process listens on. They are opened before the cluster is reached, so that a taken one fails at once.
type ports struct {
	plain  []*plainPort
	secure *https.Server
	stops  []func()
}

// open listens. The HTTPS port also begins to answer. close must be called, even after an error.
func (ports *ports) open(p Process) error {
	s := p.Config.Serve
	if (s.Profiling || s.LoopbackProfiling) && s.ContentionProfiling {
		runtime.SetBlockProfileRate(1)
	}
	ports.plain = plainPorts(s)
	for _, port := range ports.plain {
		listener, err := net.Listen("tcp", port.address)
		if err != nil {
			return fmt.Errorf("serve.%s: %w; choose another address, or none", port.setting, err)
		}
		port.listener = listener
		ports.stops = append(ports.stops, func() { _ = listener.Close() })
	}
	if s.HTTPS == nil {
		return nil
	}
	about := https.Process{Log: p.Log, Flags: p.Flags, Lease: config.CoreLease, Electing: len(p.Incumbents) > 0, Profiling: s.Profiling}
	if named := p.sliceConfig.Incumbents; len(named) > 0 {
		about.Lease = named[0].Name
	}
	secure, err := https.Start(*s.HTTPS, about)
	if err != nil {
		return err
	}
	ports.secure = secure
	ports.stops = append(ports.stops, secure.Stop)
	return nil
}

// show has every port answer about the engine.
func (ports *ports) show(engine *loop.Engine) {
	routes := Routes(engine, true)
	for _, port := range ports.plain {
		ports.stops = append(ports.stops, port.serve(routes, engine.Log))
	}
	if ports.secure != nil {
		ports.secure.Show(engine, routes)
	}
}

func (ports *ports) close() {
	for _, stop := range slices.Backward(ports.stops) {
		stop()
	}
}
