package rollout

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/output"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Let no revision reach a further instance or member",
		Long:  "Let no revision reach a further instance or member, neither the present one nor a later one, until `flyball rollout resume`. An undo still does.",
	}
	return editing(cmd, func(ctx context.Context, s subject, page *output.Page) error { return s.pause(ctx, page) })
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Go on after a pause or a halt",
		Long:  "Go on after a pause or a halt. The present stage gets its whole time again, and still has to become ready.",
	}
	return editing(cmd, func(ctx context.Context, s subject, page *output.Page) error { return s.resume(ctx, page) })
}

func approveCommand() *cobra.Command {
	var chosen choice
	cmd := &cobra.Command{
		Use:   "approve",
		Short: "Let a federated object's next stage begin, or a definition's revision delete the children that hold data",
		Long: `For a federated object, let the stage that waits for approval begin.

For a definition, show the claims, volumes, Namespaces and CRDs that a revision would delete, and let it. The approval holds
for that revision only, in every instance that it has reached or will reach.`,
	}
	cmd.Flags().Int64Var(&chosen.revision, "revision", 0, "the revision to approve; by default the one with the present spec")
	cmd.Flags().BoolVar(&chosen.dryRun, "dry-run", false, "only show what would be approved")
	return editing(cmd, func(ctx context.Context, s subject, page *output.Page) error { return s.approve(ctx, page, &chosen) })
}

func undoCommand() *cobra.Command {
	var chosen choice
	cmd := &cobra.Command{
		Use:   "undo",
		Short: "Go back to the last good spec, without stages",
		Long: `Give the object the spec of the last good revision, which is one whose rollout was not left unfinished.

All of a definition's instances without a pin get it at once. Fields that were added since stay in the CRD, with their values.
All members get a federated object's at once, with the ConfigMaps, Secrets and Services that it had then.`,
	}
	cmd.Flags().Int64Var(&chosen.revision, "to-revision", 0, "the revision to go back to; one that was never rolled out goes in stages")
	cmd.Flags().BoolVar(&chosen.dryRun, "dry-run", false, "only say which revision it would go back to")
	return editing(cmd, func(ctx context.Context, s subject, page *output.Page) error { return s.undo(ctx, page, &chosen) })
}
