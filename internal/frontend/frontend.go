// Package frontend is the parent of the packages that turn a command line into a Config.
package frontend

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// Translation is what another program's command line would run, and where.
type Translation struct {
	// Config has one slice.
	Config  *config.Config
	Cluster flags.Cluster
}

// Parse takes a command line that has only flags. It passes over empty arguments, which templates leave behind.
func Parse(fs *pflag.FlagSet, args []string) error {
	fs.SetOutput(io.Discard)
	if err := fs.Parse(args); err != nil {
		return err
	}
	for _, arg := range fs.Args() {
		if arg != "" {
			return fmt.Errorf("unexpected argument %q", arg)
		}
	}
	return nil
}
