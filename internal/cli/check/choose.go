package check

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/suggest"
	"github.com/flyball-io/flyball/internal/frontend/federation"
	"github.com/flyball-io/flyball/internal/frontend/kcm"
	"github.com/flyball-io/flyball/internal/frontend/kro"
	"github.com/flyball-io/flyball/internal/manager"
)

var frontEnds = map[string]func(args []string) (manager.Process, error){
	"kube-controller-manager": kcm.Translate,
	"kro":                     kro.Translate,
	federation.Name:           federation.Translate,
}

// withFrontEnd are the flags that can come before a front end's command line. The other flags describe a slice, which that command line does too.
var withFrontEnd = []string{"kubeconfig", "context", "output", "timeout"}

// choose returns the slice to check. It also sets f.cluster from the config file or the front end's command line, unless flags override that.
func (f *checkFlags) choose(cmd *cobra.Command, args []string) (loop.Slice, error) {
	if len(args) == 0 && cmd.ArgsLenAtDash() < 0 {
		cfg, slice, err := f.slice.One()
		if err != nil {
			return loop.Slice{}, err
		}
		f.cluster.Override(&cfg.Cluster)
		f.cluster.Cluster = cfg.Cluster
		return slice, nil
	}
	if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
		return loop.Slice{}, errors.New("give a program's command line after --, as in `flyball check -- kube-controller-manager FLAGS`")
	}
	var refused error
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains(withFrontEnd, flag.Name) {
			refused = fmt.Errorf("--%s cannot come before --: the command line after it says what runs", flag.Name)
		}
	})
	if refused != nil {
		return loop.Slice{}, refused
	}
	program := filepath.Base(args[0])
	translate, known := frontEnds[program]
	if !known {
		return loop.Slice{}, suggest.Unknown("program", program, slices.Sorted(maps.Keys(frontEnds)))
	}
	process, err := translate(args[1:])
	if err != nil {
		return loop.Slice{}, fmt.Errorf("%s: %w", program, err)
	}
	process.LogWarnings(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	if f.cluster.Cluster == (config.Cluster{}) {
		f.cluster.Cluster = process.Config.Cluster
		// A command line without --kubeconfig is meant for a pod, and is checked from a shell.
		f.cluster.IgnoreDefaultFiles = false
	}
	return process.Slice, nil
}
