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

	"github.com/flyball-io/flyball/internal/cli/agent"
	"github.com/flyball-io/flyball/internal/cli/check"
	"github.com/flyball-io/flyball/internal/cli/controllers"
	"github.com/flyball-io/flyball/internal/cli/drain"
	"github.com/flyball-io/flyball/internal/cli/get"
	"github.com/flyball-io/flyball/internal/cli/graph"
	"github.com/flyball-io/flyball/internal/cli/join"
	"github.com/flyball-io/flyball/internal/cli/logs"
	"github.com/flyball-io/flyball/internal/cli/manifests"
	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/cli/plan"
	"github.com/flyball-io/flyball/internal/cli/prune"
	"github.com/flyball-io/flyball/internal/cli/rbac"
	"github.com/flyball-io/flyball/internal/cli/render"
	"github.com/flyball-io/flyball/internal/cli/rollout"
	"github.com/flyball-io/flyball/internal/cli/run"
	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/cli/why"
	"github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/internal/frontend/federation"
	"github.com/flyball-io/flyball/internal/frontend/kcm"
	"github.com/flyball-io/flyball/internal/frontend/kro"
)

// frontEnds are the commands that the binary's file name can choose.
var frontEnds = []string{"kube-controller-manager", "kro", "federation-controller-manager"}

// pluginName is the file name under which kubectl finds flyball as `kubectl flyball`.
const pluginName = "kubectl-flyball"

// Root returns the tree of commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:           "flyball",
		Short:         "One Kubernetes controller manager, whose controllers can each run in a process of their own",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(run.Command())
	root.AddCommand(controllers.Command(), rbac.Command(), manifests.Command(), status.Command(), why.Command(), check.Command(), kcm.Command())
	root.AddCommand(kro.Command(), plan.Command(), rollout.Command(), render.Command(), graph.Command())
	root.AddCommand(federation.Command(), join.Command(), join.UnjoinCommand(), drain.Command(), prune.Command())
	root.AddCommand(agent.Command(), get.Command(), logs.Command())
	return root
}

// Execute runs a command line, whose first word is the program's name, and returns the exit status.
func Execute(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := Root()
	args := argv[1:]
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
	if status, answered := errors.AsType[output.ExitStatus](err); answered {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(stderr, "flyball:", output.EscapeControls(strings.TrimSpace(err.Error())))
		return 1
	}
	return 0
}
