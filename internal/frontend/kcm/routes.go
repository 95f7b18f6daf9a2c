package kcm

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/server/flagz"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/apiserver/pkg/server/statusz"
	utilcompatibility "k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/configz"
	"k8s.io/component-base/logs"
	"k8s.io/component-base/metrics/prometheus/slis"
	zpages "k8s.io/component-base/zpages/features"

	"github.com/flyball-io/flyball/internal/engine/loop"
	flyballversion "github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/internal/manager"
)

// server answers from before the engine exists.
type server struct {
	electing bool
	overrun  overrun
	own      *prometheus.Registry
	running  atomic.Pointer[running]
	stop     func()
}

// running is the engine, once there is one.
type running struct {
	engine *loop.Engine
	routes *http.ServeMux
}

func (s *server) show(engine *loop.Engine, lease string) {
	s.own.MustRegister(leadership{engine, lease})
	s.running.Store(&running{engine: engine, routes: manager.Routes(engine, false)})
}

// routes returns upstream's paths, from upstream's libraries, with /livez and /readyz.
func (s *server) routes(metrics http.Handler, flags flagz.Reader, profiling bool) http.Handler {
	m := mux.NewPathRecorderMux(name)
	m.HandleFunc("/healthz", s.serveHealthz)
	m.UnlistedHandlePrefix("/healthz/", http.HandlerFunc(s.serveHealthz))
	m.HandleFunc("/livez", s.serveLivez)
	m.HandleFunc("/readyz", s.serveReadyz)
	m.Handle("/metrics", metrics)
	slis.SLIMetricsWithReset{}.Install(m)
	configz.InstallHandler(m)
	if profiling {
		routes.Profiling{}.Install(m)
		routes.DebugFlags{}.Install(m, "v", routes.StringFlagPutHandler(logs.GlogSetter))
	}
	if utilfeature.DefaultFeatureGate.Enabled(zpages.ComponentFlagz) {
		flagz.Install(m, name, flags)
	}
	if utilfeature.DefaultFeatureGate.Enabled(zpages.ComponentStatusz) {
		versions := standIn{utilcompatibility.DefaultBuildEffectiveVersion()}
		statusz.Install(m, name, statusz.NewRegistry(versions, statusz.WithListedPaths(m.ListedPaths())))
	}
	return m
}

func (s *server) serveLivez(w http.ResponseWriter, r *http.Request) {
	running := s.running.Load()
	if running == nil {
		_, _ = io.WriteString(w, "ok")
		return
	}
	running.routes.ServeHTTP(w, r)
}

func (s *server) serveReadyz(w http.ResponseWriter, r *http.Request) {
	running := s.running.Load()
	if running == nil {
		http.Error(w, "waiting for the API server", http.StatusServiceUnavailable)
		return
	}
	running.routes.ServeHTTP(w, r)
}

// standIn gives flyball's version as the binary's, and the release of Kubernetes that it was built for as the emulated one.
type standIn struct{ compatibility.EffectiveVersion }

func (standIn) BinaryVersion() *version.Version {
	own := flyballversion.String()
	// A build from between releases may be named by its commit alone.
	for _, text := range []string{own, "0.0.0+" + own} {
		if parsed, err := version.ParseSemantic(text); err == nil {
			return parsed
		}
	}
	return version.MajorMinor(0, 0)
}
