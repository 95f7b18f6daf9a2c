// Package kro is the front end that takes kro's command line. It only translates: flags become a
// manager.Config and loop.Options.
package kro

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/wire"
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
		flags := newOptions().flags
		flags.SetOutput(cmd.OutOrStdout())
		flags.PrintDefaults()
	})
	return cmd
}

func (o *options) run(ctx context.Context, stderr io.Writer) error {
	log, libraries := o.log.loggers(stderr)
	klog.SetLoggerWithOptions(libraries, klog.ContextualLogger(true))
	process, err := o.translate(podNamespace())
	if err != nil {
		return err
	}
	if inert := o.inertGiven(); len(inert) > 0 {
		log.Warn("these flags have no effect, because flyball waits on events", "flags", inert)
	}
	if process.REST, err = o.cluster(); err != nil {
		return err
	}
	process.Log = log
	engine, err := process.Prepare(ctx)
	if err != nil {
		return err
	}
	routes := manager.Routes(engine, true)
	for _, port := range o.ports() {
		listener, err := net.Listen("tcp", port.address)
		if err != nil {
			return fmt.Errorf("--%s: %w; choose another address, or 0 for none", port.flag, err)
		}
		mux := http.NewServeMux()
		for _, path := range port.paths {
			mux.Handle(path, routes)
		}
		defer manager.Serve(listener, manager.DetailsFor(mux, func(*http.Request) bool { return port.details }))()
		log.Info("serving", "address", listener.Addr().String(), "paths", port.paths)
	}
	return o.runEngine(ctx, engine)
}

func (o *options) cluster() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	config, err := wire.Renewing(func() (*rest.Config, error) {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	})
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig a file that names one, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return config, nil
}

func (o *options) runEngine(ctx context.Context, engine *loop.Engine) error {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		engine.Run(ctx)
	}()
	<-ctx.Done()
	if o.shutdownTimeout == 0 {
		return nil
	}
	var late <-chan time.Time
	if o.shutdownTimeout > 0 {
		late = time.After(o.shutdownTimeout)
	}
	select {
	case <-stopped:
		return nil
	case <-late:
		return fmt.Errorf("the controllers did not stop within --graceful-shutdown-timeout (%v); their claims end with the Lease", o.shutdownTimeout)
	}
}
