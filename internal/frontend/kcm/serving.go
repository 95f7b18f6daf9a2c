package kcm

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	apiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/flagz"
	serveroptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"
	cliflag "k8s.io/component-base/cli/flag"
	basemetrics "k8s.io/component-base/metrics"

	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/manager"
)

// serving holds the flags of the HTTPS port.
type serving struct {
	secure                *serveroptions.SecureServingOptions
	authentication        *serveroptions.DelegatingAuthenticationOptions
	authorization         *serveroptions.DelegatingAuthorizationOptions
	metrics               *basemetrics.Options
	profiling, contention bool
}

func newServing() *serving {
	s := &serving{
		secure: serveroptions.NewSecureServingOptions(), metrics: basemetrics.NewOptions(),
		authentication: serveroptions.NewDelegatingAuthenticationOptions(), authorization: serveroptions.NewDelegatingAuthorizationOptions(),
	}
	// With no directory, a self-signed certificate is kept in memory.
	s.secure.BindPort, s.secure.ServerCert.CertDirectory, s.secure.ServerCert.PairName = 10257, "", name
	s.authentication.RemoteKubeConfigFileOptional, s.authorization.RemoteKubeConfigFileOptional = true, true
	return s
}

func (s *serving) addFlags(sections *cliflag.NamedFlagSets) {
	fs := sections.FlagSet("secure serving")
	s.secure.AddFlags(fs)
	fs.BoolVar(&s.profiling, "profiling", true, "Serve /debug/pprof/ and /debug/flags/v.")
	fs.BoolVar(&s.contention, "contention-profiling", false, "Also record where goroutines block, with --profiling.")
	s.authentication.AddFlags(sections.FlagSet("authentication"))
	s.authorization.AddFlags(sections.FlagSet("authorization"))
	var library pflag.FlagSet
	s.metrics.AddFlags(&library)
	library.VisitAll(func(f *pflag.Flag) {
		if f.Name != hiddenMetricsFlag {
			sections.FlagSet("metrics").AddFlag(f)
		}
	})
}

func (s *serving) start(log *slog.Logger, flags flagz.Reader, electing bool) (*server, error) {
	if err := errors.Join(slices.Concat(s.secure.Validate(), s.authentication.Validate(), s.authorization.Validate())...); err != nil {
		return nil, err
	}
	srv := &server{electing: electing, own: prometheus.NewRegistry(), stop: func() {}}
	gatherer, err := newMetricFilter(log, s.metrics, prometheus.Gatherers{metrics.Registry, srv.own})
	if err != nil {
		return nil, err
	}
	basemetrics.SetDisabledMetrics(s.metrics.DisabledMetrics) // For /metrics/slis.
	if s.secure.BindPort == 0 {
		return srv, nil
	}
	if s.profiling && s.contention {
		runtime.SetBlockProfileRate(1)
	}
	if err := s.secure.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
		return nil, fmt.Errorf("make a serving certificate: %w", err)
	}
	var secure *apiserver.SecureServingInfo
	if err := s.secure.ApplyTo(&secure); err != nil {
		return nil, fmt.Errorf("serve on --secure-port: %w", err)
	}
	handler, err := s.guard(srv.routes(promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}), flags, s.profiling), secure)
	if err != nil {
		return nil, errors.Join(err, secure.Listener.Close())
	}
	stopping := make(chan struct{})
	_, closed, err := secure.Serve(handler, 0, stopping)
	if err != nil {
		return nil, errors.Join(err, secure.Listener.Close())
	}
	srv.stop = func() { close(stopping); <-closed }
	log.Info("serving", "address", secure.Listener.Addr().String())
	return srv, nil
}

// renewalOf returns what makes a client of the kubeconfig follow its renewal, or nil if there is none to read.
func renewalOf(kubeconfig string) transport.WrapperFunc {
	if kubeconfig == "" {
		return nil
	}
	config, err := wire.Renewing(func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", kubeconfig) })
	if err != nil {
		return nil // The library reads the file too, and reports that.
	}
	return config.WrapTransport
}

// guard lets the API server say who is asking, and whether they may.
func (s *serving) guard(handler http.Handler, secure *apiserver.SecureServingInfo) (http.Handler, error) {
	var authentication apiserver.AuthenticationInfo
	var authorization apiserver.AuthorizationInfo
	s.authentication.WithCustomRoundTripper(renewalOf(s.authentication.RemoteKubeConfigFile))
	s.authorization.WithCustomRoundTripper(renewalOf(s.authorization.RemoteKubeConfigFile))
	if err := s.authentication.ApplyTo(&authentication, secure, nil); err != nil {
		return nil, fmt.Errorf("set up authentication: %w", err)
	}
	if err := s.authorization.ApplyTo(&authorization); err != nil {
		return nil, fmt.Errorf("set up authorization: %w", err)
	}
	handler = manager.DetailsFor(handler, func(r *http.Request) bool { return mayReadMetrics(r, authorization) })
	handler = filters.WithAuthorization(handler, authorization.Authorizer, scheme.Codecs)
	handler = filters.WithAuthentication(handler, authentication.Authenticator, filters.Unauthorized(scheme.Codecs), nil, authentication.RequestHeaderConfig)
	return filters.WithCacheControl(filters.WithRequestInfo(handler, &request.RequestInfoFactory{})), nil
}

func mayReadMetrics(r *http.Request, rights apiserver.AuthorizationInfo) bool {
	who, known := request.UserFrom(r.Context())
	if !known {
		return false
	}
	decision, _, _ := rights.Authorizer.Authorize(r.Context(), authorizer.AttributesRecord{User: who, Verb: "get", Path: "/metrics"})
	return decision == authorizer.DecisionAllow
}
