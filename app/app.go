// Package app is flyball's entry point, for its own main and for a vendor's.
package app

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/flyball-io/flyball/internal/cli"
)

// Main runs the command in os.Args and exits. The first SIGINT or SIGTERM stops it cleanly, and a second at once.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Execute(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}
