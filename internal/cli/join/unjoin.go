package join

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// UnjoinCommand returns `flyball unjoin`.
func UnjoinCommand() *cobra.Command {
	var hub flags.Cluster
	var operator memberFlags
	cmd := &cobra.Command{
		Use:   "unjoin NAME",
		Short: "Remove a member cluster from the hub, and leave what runs there",
		Long: `Remove a member cluster from the hub, and leave what runs there.
An account that join made removes itself, and an agent is cut off. Whatever is left of either is named.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			hubConfig, err := hub.REST()
			if err != nil {
				return err
			}
			var kubeconfig *clientcmdapi.Config
			timeout := joinTimeout
			if operator.path != "" {
				if kubeconfig, timeout, err = operator.load(); err != nil {
					return err
				}
			} else if operator.context != "" {
				return errors.New("--member-context needs --member-kubeconfig")
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			result, err := cluster.Unjoin(ctx, hubConfig, args[0], kubeconfig)
			if err != nil {
				return fmt.Errorf("unjoin %s: %w", args[0], err)
			}
			_, err = describe(args[0], result).WriteTo(cmd.OutOrStdout())
			return err
		},
	}
	hub.Add(cmd.Flags())
	operator.add(cmd.Flags(), "kubeconfig file of the member, with which to remove its account or its agent")
	return cmd
}

func describe(name string, result cluster.Unjoined) *output.Page {
	page := &output.Page{}
	if !result.Found {
		page.Line("%s is not a member.", name)
		return page
	}
	page.Line("%s has left. What was placed there still runs.", name)
	if len(result.Deleted) > 0 {
		page.Line("Deleted there: %s. The namespace %s stays.", strings.Join(result.Deleted, ", "), member.Namespace)
	}
	if len(result.Collectable) > 0 {
		page.Line("Left to its garbage collector: %s.", strings.Join(result.Collectable, ", "))
	}
	if len(result.Left) > 0 {
		page.Line("Still there: %s.", strings.Join(result.Left, ", "))
		page.Line("Cause: %v", result.Cause)
		page.Line("To remove them, run in the member:")
		page.Line("  %s", cluster.RemovalCommand(result.Account))
	}
	return page
}
