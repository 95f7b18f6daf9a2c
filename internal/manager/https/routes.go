package https

import (
	"io"
	"net/http"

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
)

// running is the engine, once there is one.
type running struct {
	engine *loop.Engine
	probes http.Handler
}

// Show has the port tell about the engine. probes answers /livez and /readyz.
func (s *Server) Show(engine *loop.Engine, probes http.Handler) {
	s.registry.MustRegister(leadership{engine, s.process.Lease})
	s.running.Store(&running{engine: engine, probes: probes})
}

// routes returns upstream's paths, from upstream's libraries, with /livez and /readyz.
func (s *Server) routes(metrics http.Handler) http.Handler {
	m := mux.NewPathRecorderMux(component)
	m.HandleFunc("/healthz", s.serveHealthz)
	m.UnlistedHandlePrefix("/healthz/", http.HandlerFunc(s.serveHealthz))
	m.HandleFunc("/livez", s.serveLivez)
	m.HandleFunc("/readyz", s.serveReadyz)
	m.Handle("/metrics", metrics)
	slis.SLIMetricsWithReset{}.Install(m)
	configz.InstallHandler(m)
	if s.process.Profiling {
		routes.Profiling{}.Install(m)
		routes.DebugFlags{}.Install(m, "v", routes.StringFlagPutHandler(logs.GlogSetter))
	}
	if utilfeature.DefaultFeatureGate.Enabled(zpages.ComponentFlagz) {
		flagz.Install(m, component, s.process.Flags)
	}
	if utilfeature.DefaultFeatureGate.Enabled(zpages.ComponentStatusz) {
		versions := effectiveVersion{utilcompatibility.DefaultBuildEffectiveVersion()}
		statusz.Install(m, component, statusz.NewRegistry(versions, statusz.WithListedPaths(m.ListedPaths())))
	}
	return m
}

func (s *Server) serveLivez(w http.ResponseWriter, r *http.Request) {
	running := s.running.Load()
	if running == nil {
		_, _ = io.WriteString(w, "ok")
		return
	}
	running.probes.ServeHTTP(w, r)
}

func (s *Server) serveReadyz(w http.ResponseWriter, r *http.Request) {
	running := s.running.Load()
	if running == nil {
		http.Error(w, "waiting for the API server", http.StatusServiceUnavailable)
		return
	}
	running.probes.ServeHTTP(w, r)
}

// effectiveVersion gives flyball's version as the binary's, and the release of Kubernetes that it was built for as the emulated one.
type effectiveVersion struct{ compatibility.EffectiveVersion }

func (effectiveVersion) BinaryVersion() *version.Version {
	own := flyballversion.String()
	// A build from between releases may be named by its commit alone.
	for _, text := range []string{own, "0.0.0+" + own} {
		if parsed, err := version.ParseSemantic(text); err == nil {
			return parsed
		}
	}
	return version.MajorMinor(0, 0)
}
