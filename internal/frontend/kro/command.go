// Package kro is the front end that turns kro's command line into a Config, and serves that program's ports.
package kro

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager"
)

const name = "kro"

const about = `Run the composition controllers with the flags and defaults of kro v0.9.3, in Go's syntax: -f or --f, and --f=v or --f v.
A copy of flyball, or a link to it, that is named kro runs this command. Like kro, it installs no CRDs.`

// Command returns `flyball kro`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:                name,
		Short:              "Run the composition controllers with kro's flags",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			o := newOptions()
			if err := o.parse(args); errors.Is(err, flag.ErrHelp) {
				return cmd.Help()
			} else if err != nil {
				return fmt.Errorf("%w; see `flyball kro --help`", err)
			}
			return o.run(cmd.Context(), cmd.ErrOrStderr())
		},
	}
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n\nFlags:\n", about)
		fs := newOptions().flags
		fs.SetOutput(cmd.OutOrStdout())
		fs.PrintDefaults()
	})
	return cmd
}

func (o *options) run(ctx context.Context, stderr io.Writer) error {
	log, libraries := o.log.loggers(stderr)
	klog.SetLoggerWithOptions(libraries, klog.ContextualLogger(true))
	process, err := o.process(podNamespace())
	if err != nil {
		return err
	}
	if inert := o.inertGiven(); len(inert) > 0 {
		log.Warn("these flags have no effect, because flyball waits on events", "flags", inert)
	}
	if process.REST, err = (&flags.Cluster{Kubeconfig: o.kubeconfig}).Config(); err != nil {
		return err
	}
	process.Log = log
	return process.Run(ctx, func(engine *loop.Engine) (func(), error) { return o.serve(engine, log) })
}

// serve opens kro's ports.
func (o *options) serve(engine *loop.Engine, log *slog.Logger) (stop func(), _ error) {
	var stops []func()
	stop = func() {
		for _, stopPort := range stops {
			stopPort()
		}
	}
	routes := manager.Routes(engine, true)
	for _, port := range o.ports() {
		listener, err := net.Listen("tcp", port.address)
		if err != nil {
			stop()
			return nil, fmt.Errorf("--%s: %w; choose another address, or 0 for none", port.flag, err)
		}
		mux := http.NewServeMux()
		for _, path := range port.paths {
			mux.Handle(path, routes)
		}
		stops = append(stops, manager.Serve(listener, manager.DetailsFor(mux, func(*http.Request) bool { return port.details })))
		log.Info("serving", "address", listener.Addr().String(), "paths", port.paths)
	}
	return stop, nil
}
