// Package app is flyball's entry point, for its own main and for a vendor's.
//
// A vendor's main adds a cloud provider by linking in a package that calls RegisterCloudProvider of
// k8s.io/cloud-provider before Main runs, as those of cloud-controller-managers do from init:
//
//	import (
//		_ "example.com/acme/provider"
//
//		"github.com/flyball-io/flyball/app"
//	)
//
//	func main() { app.Main() }
//
// The config file then chooses it by the key cloud.provider.
package app

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/flyball-io/flyball/internal/cli"
	"github.com/flyball-io/flyball/internal/manager"
)

// Main runs the command in os.Args and exits. The first SIGINT or SIGTERM stops it cleanly, and a second at once.
func Main() {
	manager.PaceHeap()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Execute(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}
