package flags

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// AddLog defines the flags of the formats text and json.
func AddLog(fs *pflag.FlagSet, s *config.LogSettings) {
	fs.StringVar(&s.Format, "log-format", config.DefaultLogFormat, "text, json, klog or zap")
	fs.StringVar(&s.Level, "log-level", "", fmt.Sprintf("debug, info, warn or error, for text and json (default %q)", config.DefaultLogLevel))
}

// process holds the flags that only a running process needs.
type process struct {
	cluster                Cluster
	log                    config.LogSettings
	lease                  time.Duration
	serve                  string
	profiling, installCRDs bool
}

func (f *process) add(fs *pflag.FlagSet) {
	f.cluster.Add(fs)
	AddLog(fs, &f.log)
	fs.DurationVar(&f.lease, "lease-duration", 0, fmt.Sprintf("how long this process keeps its claims if it falls silent (default %v)", loop.DefaultLease))
	fs.StringVar(&f.serve, "serve", config.DefaultServeAddress, "address for /healthz, /livez, /readyz and /metrics, in plain HTTP; empty for none")
	fs.BoolVar(&f.profiling, "profiling", false, "also serve /debug/pprof/")
	fs.BoolVar(&f.installCRDs, "install-crds", true, "install the CRDs that the controllers need")
}

func (f *process) override(fs *pflag.FlagSet, c *config.Config) {
	f.cluster.Override(&c.Cluster)
	Override(fs, "log-format", &c.Log.Format, f.log.Format)
	Override(fs, "log-level", &c.Log.Level, f.log.Level)
	Override(fs, "lease-duration", &c.LeaseDuration.Duration, f.lease)
	Override(fs, "serve", &c.Serve.Address, &f.serve)
	Override(fs, "profiling", &c.Serve.Profiling, f.profiling)
	Override(fs, "install-crds", &c.SkipCRDs, !f.installCRDs)
}
