// Package join is `flyball join`, which adds a member cluster to a hub; `flyball unjoin` removes one.
package join

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// joinTimeout turns a server that never answers into an error.
const joinTimeout = 30 * time.Second

// Command returns `flyball join`.
func Command() *cobra.Command {
	var hub, member flags.Cluster
	var labels map[string]string
	cmd := &cobra.Command{
		Use:   "join NAME --member-kubeconfig FILE",
		Short: "Add a member cluster to the hub, or renew its credentials",
		Long: `Add a member cluster to the hub, or renew its credentials. It is safe to repeat.
The member's address and credentials are stored in a Secret of the hub, so they must be a token or a certificate.`,
		Example: "  flyball join paris --kubeconfig hub.yaml --member-kubeconfig paris.yaml --label env=prod",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			hubConfig, err := hub.REST()
			if err != nil {
				return err
			}
			kubeconfig, err := clientcmd.LoadFromFile(member.Kubeconfig)
			if err != nil {
				return fmt.Errorf("--member-kubeconfig: %w", err)
			}
			if member.Context != "" {
				kubeconfig.CurrentContext = member.Context
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), joinTimeout)
			defer cancel()
			if err := cluster.Join(ctx, hubConfig, cluster.Joining{Name: args[0], Kubeconfig: kubeconfig, Labels: labels}); err != nil {
				return fmt.Errorf("join %s: %w", args[0], err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s has joined. `kubectl get clusters.flyball.io` shows when it is ready.\n", args[0])
			return err
		},
	}
	fs := cmd.Flags()
	hub.Add(fs)
	fs.StringVar(&member.Kubeconfig, "member-kubeconfig", "", "kubeconfig file of the member")
	fs.StringVar(&member.Context, "member-context", "", "context of the member's kubeconfig to use")
	fs.StringToStringVar(&labels, "label", nil, "label to add to the Cluster, as KEY=VALUE (repeatable)")
	_ = cmd.MarkFlagRequired("member-kubeconfig") // It fails only for a flag that does not exist.
	return cmd
}

// UnjoinCommand returns `flyball unjoin`.
func UnjoinCommand() *cobra.Command {
	var hub flags.Cluster
	cmd := &cobra.Command{
		Use:   "unjoin NAME",
		Short: "Remove a member cluster from the hub, and leave what runs there",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			hubConfig, err := hub.REST()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), joinTimeout)
			defer cancel()
			found, err := cluster.Unjoin(ctx, hubConfig, args[0])
			if err != nil {
				return fmt.Errorf("unjoin %s: %w", args[0], err)
			}
			result := "has left. What was placed there still runs."
			if !found {
				result = "is not a member."
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), args[0], result)
			return err
		},
	}
	hub.Add(cmd.Flags())
	return cmd
}
