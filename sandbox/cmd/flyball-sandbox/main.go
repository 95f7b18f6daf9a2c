// Command flyball-sandbox runs a real Kubernetes control plane with simulated nodes on loopback.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/sandbox/internal/component"
	"github.com/flyball-io/flyball/sandbox/internal/dns"
	"github.com/flyball-io/flyball/sandbox/internal/members"
	"github.com/flyball-io/flyball/sandbox/internal/up"
)

func main() {
	if len(os.Args) > 1 {
		if run, ok := component.Named(os.Args[1]); ok {
			// Each component parses os.Args as if it were a program of its own.
			os.Args = os.Args[1:]
			os.Exit(run())
		}
	}
	root := &cobra.Command{
		Use:           "flyball-sandbox",
		Short:         "A real Kubernetes control plane with simulated nodes; no container runs",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(up.Command(), &cobra.Command{Use: "kubectl", Short: "Run the built-in kubectl", Run: func(*cobra.Command, []string) {}})
	root.AddCommand(append(members.Commands(), dns.Command())...)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "flyball-sandbox:", err)
		os.Exit(1)
	}
}
