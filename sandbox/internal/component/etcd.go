package component

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"go.etcd.io/etcd/server/v3/embed"
)

func etcd() int {
	flags := flag.NewFlagSet("etcd", flag.ExitOnError)
	dir := flags.String("data-dir", "", "where the data is kept")
	client := flags.String("client", "", "address for clients")
	peer := flags.String("peer", "", "address for the other members, if there are any")
	peers := flags.String("peers", "", "the --peer of every member, with commas between")
	_ = flags.Parse(os.Args[1:]) // ExitOnError

	cfg := embed.NewConfig()
	cfg.Dir = *dir
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: *client}}
	cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	cfg.ListenPeerUrls = nil
	if *peer != "" {
		joinPeers(cfg, *peer, strings.Split(*peers, ","))
	}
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

// joinPeers makes the server one member of a cluster. Each member is named by its peer address.
func joinPeers(cfg *embed.Config, self string, all []string) {
	cfg.Name = self
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: self}}
	cfg.AdvertisePeerUrls = cfg.ListenPeerUrls
	var members []string
	for _, address := range all {
		members = append(members, address+"=http://"+address)
	}
	cfg.InitialCluster = strings.Join(members, ",")
}
