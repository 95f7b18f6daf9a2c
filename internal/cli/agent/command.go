// Package agent is `flyball agent`, which connects a member to a hub that cannot reach it.
package agent

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/federation/agent"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager/logging"
)

// Command returns `flyball agent`.
func Command() *cobra.Command {
	var cluster flags.Cluster
	var log config.LogSettings
	var opts agent.Options
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run in a member that the hub cannot reach, and dial out to the hub",
		Long: `Run in a member that the hub cannot reach, and dial out to the hub.
The hub's requests reach the member's API server with the agent's own credentials. The agent listens on no port.
"flyball join --agent" prints the manifests that run it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := tunnel.CheckGateways(opts.Gateways); err != nil {
				return fmt.Errorf("--gateway: %w", err)
			}
			if opts.Log, err = logging.Start(log, cmd.OutOrStdout(), cmd.ErrOrStderr()); err != nil {
				return err
			}
			defer klog.Flush()
			if opts.REST, err = cluster.REST(); err != nil {
				return err
			}
			return agent.Run(cmd.Context(), opts)
		},
	}
	fs := cmd.Flags()
	cluster.Add(fs)
	flags.AddLog(fs, &log)
	fs.StringVar(&opts.Member, "member", "", "the member's name on the hub")
	fs.StringSliceVar(&opts.Gateways, "gateway", nil, "HOST:PORT at which the hub's --gateway-listen can be reached (repeatable)")
	fs.StringVar(&opts.Secret, "secret", "", "the Secret in flyball-system with the token, where the agent also keeps its key")
	for _, name := range []string{"member", "gateway", "secret"} {
		_ = cmd.MarkFlagRequired(name) // It fails only for a flag that does not exist.
	}
	return cmd
}
