// Package run is `flyball run`, which runs a slice.
package run

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager"
)

type runFlags struct {
	cluster                flags.Cluster
	slice                  flags.Slice
	log                    flags.Log
	serve                  string
	profiling, installCRDs bool
	lease                  time.Duration
}

// Command returns `flyball run`.
func Command() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a slice of the controllers",
		Example: `  flyball run
  flyball run --controllers=garbagecollector --slice=gc
  flyball run --config=flyball.yaml --slice=main`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	fs := cmd.Flags()
	f.cluster.Add(fs)
	f.slice.Add(cmd)
	f.log.Add(fs)
	fs.StringVar(&f.serve, "serve", "127.0.0.1:8080", "address for /healthz, /livez, /readyz and /metrics, in plain HTTP; empty for none")
	fs.BoolVar(&f.profiling, "profiling", false, "also serve /debug/pprof/")
	fs.BoolVar(&f.installCRDs, "install-crds", true, "install the CRDs that the controllers need")
	fs.DurationVar(&f.lease, "lease-duration", 0, fmt.Sprintf("how long this process keeps its claims if it falls silent (default %v)", loop.DefaultLease))
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command) error {
	log, err := f.log.Logger(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	config, slice, err := f.slice.One()
	if err != nil {
		return err
	}
	lease := cmp.Or(f.lease, config.LeaseDuration.Duration, loop.DefaultLease)
	if lease < time.Second {
		return errors.New("--lease-duration must be at least 1s")
	}
	restConfig, err := f.cluster.Config()
	if err != nil {
		return err
	}
	var listener net.Listener
	if f.serve != "" {
		if listener, err = net.Listen("tcp", f.serve); err != nil {
			return fmt.Errorf("--serve: %w; choose another address, or --serve= for none", err)
		}
		defer listener.Close()
	}
	engine, err := manager.Process{
		Options:     loop.Options{Slice: slice, REST: restConfig, Timing: claim.TimingFor(lease), Log: log},
		InstallCRDs: f.installCRDs,
		Remedy:      f.slice.Remedy(slice.Name),
	}.Prepare(cmd.Context())
	if err != nil {
		return err
	}
	if listener != nil {
		defer manager.Serve(listener, manager.Routes(engine, f.profiling))()
		log.Info("serving", "address", listener.Addr().String())
	}
	engine.Run(cmd.Context())
	return nil
}
