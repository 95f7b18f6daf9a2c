// Package component holds the programs that are built into the sandbox's binary.
// They share globals, so each runs in a process of its own.
package component

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // The stock binaries export these metrics too.
	kubectl "k8s.io/kubectl/pkg/cmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

// Named returns the main function of a built-in program. It reads os.Args and returns an exit status.
func Named(name string) (run func() int, ok bool) {
	switch name {
	case "etcd":
		return etcd, true
	case "kube-apiserver":
		return func() int { return cli.Run(apiserver.NewAPIServerCommand()) }, true
	case "kube-scheduler":
		return func() int { return cli.Run(scheduler.NewSchedulerCommand()) }, true
	case "kubectl":
		return func() int {
			cmdutil.CheckErr(cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()))
			return 0
		}, true
	}
	return nil, false
}

func etcd() int {
	flags := flag.NewFlagSet("etcd", flag.ExitOnError)
	dir := flags.String("data-dir", "", "where the data is kept")
	client := flags.String("client", "", "address for clients")
	_ = flags.Parse(os.Args[1:]) // ExitOnError

	cfg := embed.NewConfig()
	cfg.Dir = *dir
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: *client}}
	cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	cfg.ListenPeerUrls = nil // A single member has no peers.
	cfg.LogLevel = "warn"
	cfg.QuotaBackendBytes = 8 << 30
	// The data has to survive a restart of the sandbox, not a power cut.
	cfg.UnsafeNoFsync = true

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server, err := embed.StartEtcd(cfg)
	if err == nil {
		defer server.Close()
		select {
		case <-ctx.Done():
			return 0
		case err = <-server.Err():
		}
	}
	fmt.Fprintln(os.Stderr, "etcd:", err)
	return 1
}
