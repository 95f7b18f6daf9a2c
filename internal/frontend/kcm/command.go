// Package kcm is the front end that turns kube-controller-manager's command line into a Config, and serves that program's port.
package kcm

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/internal/engine/wire"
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
	process, err := o.process()
	if err != nil {
		return err
	}
	process.Log = log
	load := func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags(o.master, o.kubeconfig) }
	if process.REST, err = wire.Renewing(load); err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	process.REST.UserAgent = "flyball/" + version.String()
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

	o.logWarnings(log)
	for _, flag := range o.inertGiven() {
		log.Warn("this flag has no effect", "flag", "--"+flag.Name, "reason", o.inert[flag.Name])
	}
	if len(idleGates) > 0 {
		log.Warn("these feature gates have no effect", "gates", idleGates, "reason", followsServer)
	}
	return process.Run(cmd.Context(), func(engine *loop.Engine) (func(), error) {
		// The server has answered since before there was an engine, and is stopped above.
		server.show(engine, o.election.ResourceName)
		return func() {}, nil
	})
}
