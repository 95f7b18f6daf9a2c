// Command flyball-real runs a kubeadm cluster with real kubelets and containers, in namespaces of this machine.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/flyball-io/flyball/sandbox/internal/realnodes"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := realnodes.Command().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "flyball-real:", err)
		os.Exit(1)
	}
}
