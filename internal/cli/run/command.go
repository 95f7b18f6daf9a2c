// Package run is `flyball run`, which runs a slice.
package run

import (
	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager"
)

// Command returns `flyball run`.
func Command() *cobra.Command {
	var f flags.Slice
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a slice of the controllers",
		Example: `  flyball run
  flyball run --controllers=garbagecollector --slice=gc
  flyball run --config=flyball.yaml --slice=main`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, slice, err := f.One()
			if err != nil {
				return err
			}
			process, err := manager.NewProcess(cfg, slice.Name)
			if err != nil {
				return err
			}
			process.Remedy = f.Remedy(slice.Name)
			return process.Run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f.Add(cmd)
	f.AddProcess(cmd.Flags())
	return cmd
}
