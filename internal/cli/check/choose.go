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

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/suggest"
	"github.com/flyball-io/flyball/internal/frontend"
	"github.com/flyball-io/flyball/internal/frontend/federation"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/frontend/kcm"
	"github.com/flyball-io/flyball/internal/frontend/kro"
	"github.com/flyball-io/flyball/internal/manager"
)

var frontEnds = map[string]func(args []string, log *slog.Logger) (frontend.Translation, error){
	"kube-controller-manager": kcm.Translate,
	"kro":                     kro.Translate,
	federation.Name:           federation.Translate,
}

// withFrontEnd are the flags that can come before a front end's command line. The others describe a slice, as that does.
var withFrontEnd = []string{"kubeconfig", "context", "output", "timeout"}

// choose returns the slice to check. A front end's command line also chooses the cluster, if no flag has.
func (f *checkFlags) choose(cmd *cobra.Command, args []string) (loop.Slice, error) {
	if len(args) == 0 && cmd.ArgsLenAtDash() < 0 {
		_, slice, err := f.slice.One()
		return slice, err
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
	translation, err := translate(args[1:], slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	if err != nil {
		return loop.Slice{}, fmt.Errorf("%s: %w", program, err)
	}
	if f.cluster == (flags.Cluster{}) {
		f.cluster = translation.Cluster
	}
	return manager.Slice(translation.Config, translation.Config.Slices[0].Name)
}
