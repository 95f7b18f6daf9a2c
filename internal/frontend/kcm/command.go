// Package kcm is the front end that turns kube-controller-manager's command line into a Config.
package kcm

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/flyball-io/flyball/internal/engine/version"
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
	process, err := o.process()
	if err != nil {
		return err
	}
	withdraw, err := o.publishConfig(process.Options)
	if err != nil {
		return err
	}
	defer withdraw()
	return process.Run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
}
