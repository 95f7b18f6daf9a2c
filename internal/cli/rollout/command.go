// Package rollout is `flyball rollout`, which follows and steers the rollout of a definition or of a federated object. It only
// reads and edits API objects; the controllers do the rest. The subcommands know a subject, and the files definition*.go
// and federated*.go what that means for each.
package rollout

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/retry"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// Command returns `flyball rollout`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Follow, pause, approve or undo the rollout of a definition or a federated object",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(statusCommand(), pauseCommand(), resumeCommand(), approveCommand(), undoCommand())
	return cmd
}

// onSubject completes a subcommand that takes one subject.
func onSubject(cmd *cobra.Command, run func(*cobra.Command, subject) error) *cobra.Command {
	var cluster flags.Cluster
	cluster.Add(cmd.Flags())
	namespace := cmd.Flags().StringP("namespace", "n", "", "namespace of a federated object; by default the context's")
	cmd.Use += " KIND/NAME"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind, name, err := subjectNamed(args)
		if err != nil {
			return err
		}
		config, err := cluster.REST()
		if err != nil {
			return err
		}
		conn, err := wire.Dial(config)
		if err != nil {
			return err
		}
		c := client.New(client.Options{Conn: conn, FieldManager: "flyball-rollout"})
		if isDefinitionKind(kind) {
			return run(cmd, definition{name: name, client: c})
		}
		if *namespace == "" {
			if *namespace, _, err = cluster.Loader().Namespace(); err != nil {
				return fmt.Errorf("--kubeconfig: %w", err)
			}
		}
		s, err := openFederated(cmd.Context(), c, kind, *namespace, name)
		if err != nil {
			return err
		}
		return run(cmd, s)
	}
	return cmd
}

// editing completes a subcommand that edits one subject, and then prints what it has done.
func editing(cmd *cobra.Command, edit func(context.Context, subject, *output.Page) error) *cobra.Command {
	return onSubject(cmd, func(cmd *cobra.Command, s subject) error {
		var page output.Page
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			page.Reset()
			return edit(cmd.Context(), s, &page)
		})
		if err != nil {
			return err
		}
		_, err = page.WriteTo(cmd.OutOrStdout())
		return err
	})
}
