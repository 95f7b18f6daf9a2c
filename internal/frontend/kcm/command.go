// Package kcm is the front end that takes kube-controller-manager's command line. It only translates:
// flags become a manager.Config and loop.Options.
package kcm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/internal/manager"
)

//go:generate go test -run TestFlagTables -update

const name = "kube-controller-manager"

// Command returns `flyball kube-controller-manager`.
func Command() *cobra.Command {
	o := newOptions()
	cmd := &cobra.Command{
		Use:   name,
		Short: "Run the core controllers with kube-controller-manager's flags",
		Long: `Run the core controllers with the flags and defaults of kube-controller-manager 1.34 to 1.37.
A copy of flyball, or a link to it, that is named kube-controller-manager runs this command.`,
		// As upstream, it passes over empty arguments, which templates leave behind.
		Args: func(cmd *cobra.Command, args []string) error {
			return cobra.NoArgs(cmd, slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "" }))
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.version == "true" || o.version == "raw" {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), "flyball version", version.String())
				return err
			}
			return o.run(cmd)
		},
	}
	cmd.Flags().SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	cmd.Flags().AddFlagSet(o.all)
	cliflag.SetUsageAndHelpFunc(cmd, o.sections, 120)
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	idleGates, err := o.gates.apply(utilfeature.DefaultMutableFeatureGate)
	if err != nil {
		return err
	}
	streams := &logsapi.LoggingOptions{ErrorStream: cmd.ErrOrStderr(), InfoStream: cmd.OutOrStdout()}
	if err := logsapi.ValidateAndApplyWithOptions(o.logs, streams, utilfeature.DefaultFeatureGate); err != nil {
		return err
	}
	defer klog.Flush()
	log := slog.New(logr.ToSlogHandler(klog.Background()))
	process, err := o.translate()
	if err != nil {
		return err
	}
	process.Log = log
	withdraw, err := o.publishConfig(process.Options)
	if err != nil {
		return err
	}
	defer withdraw()
	server, err := o.serving.start(log, o.shownFlags(), o.election.LeaderElect)
	if err != nil {
		return err
	}
	defer server.stop()

	for _, w := range o.warnings {
		log.Warn(w.message, w.details...)
	}
	for _, flag := range o.inertGiven() {
		log.Warn("this flag has no effect", "flag", "--"+flag.Name, "reason", o.inert[flag.Name])
	}
	if len(idleGates) > 0 {
		log.Warn("these feature gates have no effect", "gates", idleGates, "reason", followsServer)
	}
	ctx := cmd.Context()
	engine, err := o.prepare(ctx, process)
	if engine == nil {
		return err
	}
	server.show(engine, o.election.ResourceName)
	return o.runEngine(ctx, engine)
}

// startPatience outlasts a new API server's setting up of its stock roles.
const startPatience = 10 * time.Second

// prepare returns no engine and no error if it is stopped. A static pod starts before its API server
// does, so under leader election it waits for one without end, as upstream does.
func (o *options) prepare(ctx context.Context, process manager.Process) (*loop.Engine, error) {
	var told string
	for since := time.Now(); ; {
		engine, err := process.Prepare(ctx)
		if err == nil || ctx.Err() != nil {
			return engine, nil //nolint:nilerr // Being stopped is no failure.
		}
		if _, unreachable := errors.AsType[*url.Error](err); unreachable && o.election.LeaderElect {
			since = time.Now()
		}
		if time.Since(since) > startPatience {
			return nil, err
		}
		if err.Error() != told {
			told = err.Error()
			process.Log.Warn("cannot start yet", "cause", err)
		}
		signal.Sleep(ctx, time.Second, nil)
	}
}

func (o *options) runEngine(ctx context.Context, engine *loop.Engine) error {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		engine.Run(ctx)
	}()
	<-ctx.Done()
	var late <-chan time.Time
	if o.shutdownTimeout > 0 {
		late = time.After(o.shutdownTimeout)
	}
	select {
	case <-stopped:
		return nil
	case <-late:
		return fmt.Errorf("the controllers did not stop within --controller-shutdown-timeout (%v); their claims end with the Lease", o.shutdownTimeout)
	}
}
