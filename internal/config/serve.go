package config

// DefaultServeAddress is the default of ServeSettings.Address.
const DefaultServeAddress = "127.0.0.1:8080"

// ServeSettings say where a process answers. Only HTTPS has authentication.
type ServeSettings struct {
	// Address serves /healthz, /livez, /readyz and /metrics in plain HTTP; empty for none: --serve, 127.0.0.1:8080.
	Address *string `json:"address,omitempty"`
	// MetricsAddress serves /metrics and /readyz in plain HTTP: --metrics-bind-address.
	MetricsAddress string `json:"metricsAddress,omitempty"`
	// ProbeAddress serves /healthz, /livez and /readyz in plain HTTP, without details: --health-probe-bind-address.
	ProbeAddress string `json:"probeAddress,omitempty"`
	// ProfileAddress serves /debug/pprof/ in plain HTTP: --pprof-bind-address.
	ProfileAddress string `json:"profileAddress,omitempty"`
	// HTTPS serves kube-controller-manager's paths, and asks the API server who is calling and what they may read.
	HTTPS *HTTPSSettings `json:"https,omitempty"`
	// Profiling adds /debug/pprof/ to address and https: --profiling.
	Profiling bool `json:"profiling,omitempty"`
	// LoopbackProfiling adds /debug/pprof/ to address, only for callers on loopback.
	LoopbackProfiling bool `json:"loopbackProfiling,omitempty"`
	// ContentionProfiling also records where goroutines block, with profiling: --contention-profiling.
	ContentionProfiling bool `json:"contentionProfiling,omitempty"`
}

// HTTPSSettings set up the HTTPS port.
type HTTPSSettings struct {
	// Flags are those of Kubernetes' libraries for secure serving, authentication, authorization and metrics, such as
	// --secure-port=10257 or --tls-cert-file=FILE. `flyball kube-controller-manager --help` lists them.
	Flags []string `json:"flags,omitempty"`
}
