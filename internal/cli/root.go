// Package cli holds flyball's commands. They translate flags and print; the work is done below them.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/kcm"
	"github.com/flyball-io/flyball/internal/cli/kro"
	"github.com/flyball-io/flyball/internal/engine/version"
)

// frontEnds are the commands that the binary's file name can choose.
var frontEnds = []string{"kube-controller-manager", "kro", "federation-controller-manager"}

// pluginName is the file name under which kubectl finds flyball as `kubectl flyball`.
const pluginName = "kubectl-flyball"

// exitStatus ends a command that has printed its own answer.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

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
	root.AddCommand(controllersCommand(), rbacCommand(), manifestsCommand(), statusCommand(), whyCommand(), checkCommand(), kcm.Command())
	root.AddCommand(kro.Command(), renderCommand(), graphCommand())
	root.AddCommand(federationCommand(), joinCommand(), unjoinCommand())
	return root
}

// Execute runs a command line, whose first word is the program's name, and returns the exit status.
func Execute(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root, args := Root(), argv[1:]
	if name := filepath.Base(argv[0]); slices.Contains(frontEnds, name) {
		args = append([]string{name}, args...)
	} else if name == pluginName {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl flyball"}
	}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if status, answered := errors.AsType[exitStatus](err); answered {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(stderr, "flyball:", strings.TrimSpace(err.Error()))
		return 1
	}
	return 0
}
