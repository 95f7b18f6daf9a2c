// Package cli holds flyball's commands. They translate flags and print; the work is done below them.
package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/kcm"
	"github.com/flyball-io/flyball/internal/cli/kro"
	"github.com/flyball-io/flyball/internal/version"
)

// frontEnds are the commands that the binary's file name can choose.
var frontEnds = []string{"kube-controller-manager", "kro", "federation-controller-manager"}

// Root returns the tree of commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:           "flyball",
		Short:         "One Kubernetes controller manager, whose controllers can each run in a process of their own",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(runCommand())
	root.AddCommand(controllersCommand(), rbacCommand(), manifestsCommand(), statusCommand(), checkCommand(), kcm.Command())
	root.AddCommand(kro.Command(), renderCommand(), graphCommand())
	root.AddCommand(federationCommand(), joinCommand(), unjoinCommand())
	return root
}

// Execute runs a command line, whose first word is the program's name, and returns the exit status.
func Execute(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) int {
	args := argv[1:]
	if name := filepath.Base(argv[0]); slices.Contains(frontEnds, name) {
		args = append([]string{name}, args...)
	}
	root := Root()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "flyball:", strings.TrimSpace(err.Error()))
		return 1
	}
	return 0
}
