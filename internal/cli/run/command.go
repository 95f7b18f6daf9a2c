// Package run is `flyball run`, which runs a slice.
package run

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"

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
	f.slice.AddLease(fs)
	f.log.Add(fs)
	fs.StringVar(&f.serve, "serve", "127.0.0.1:8080", "address for /healthz, /livez, /readyz and /metrics, in plain HTTP; empty for none")
	fs.BoolVar(&f.profiling, "profiling", false, "also serve /debug/pprof/")
	fs.BoolVar(&f.installCRDs, "install-crds", true, "install the CRDs that the controllers need")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command) error {
	log, err := f.log.Logger(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	cfg, slice, err := f.slice.One()
	if err != nil {
		return err
	}
	process, err := manager.NewProcess(cfg, slice.Name)
	if err != nil {
		return err
	}
	process.Log, process.InstallCRDs, process.Remedy = log, f.installCRDs, f.slice.Remedy(slice.Name)
	if process.REST, err = f.cluster.Config(); err != nil {
		return err
	}
	var listener net.Listener
	if f.serve != "" {
		if listener, err = net.Listen("tcp", f.serve); err != nil {
			return fmt.Errorf("--serve: %w; choose another address, or --serve= for none", err)
		}
		defer listener.Close()
	}
	return process.Run(cmd.Context(), func(engine *loop.Engine) (func(), error) {
		if listener == nil {
			return func() {}, nil
		}
		log.Info("serving", "address", listener.Addr().String())
		return manager.Serve(listener, manager.Routes(engine, f.profiling)), nil
	})
}
