// Package dns keeps the hub's service DNS in the hub's etcd, as CoreDNS would read it, and shows it.
package dns

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	etcd "go.etcd.io/etcd/client/v3"

	"github.com/flyball-io/flyball/sandbox/internal/plane"
)

const zone = "example.test."

// Flags writes the provider's file for a running hub, and returns the flags that give it to flyball.
func Flags(hub *plane.Plane) ([]string, error) {
	address, err := os.ReadFile(hub.Path("etcd.address"))
	if err != nil {
		return nil, err
	}
	file := hub.Path("coredns.conf")
	flags := []string{"--dns-provider=coredns", "--dns-provider-config=" + file, "--federation-name=sandbox", "--zone-name=" + zone}
	return flags, os.WriteFile(file, fmt.Appendf(nil, "[Global]\netcd-endpoints = http://%s\nzones = %s\n", address, zone), 0o600)
}

// Command returns `flyball-sandbox dns`.
func Command() *cobra.Command {
	hub := &plane.Plane{Options: plane.Options{Name: "hub"}}
	cmd := &cobra.Command{
		Use: "dns", Short: "List the DNS names of the federated Services", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			names, err := read(cmd.Context(), hub)
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, name := range slices.Sorted(maps.Keys(names)) {
				fmt.Fprintf(table, "%s\t%s\n", name, strings.Join(slices.Sorted(slices.Values(names[name])), " "))
			}
			return table.Flush()
		},
	}
	cmd.Flags().StringVar(&hub.Dir, "dir", ".sandbox", "directory of the running sandbox")
	return cmd
}

// read returns the addresses or the alias of each name.
func read(ctx context.Context, hub *plane.Plane) (map[string][]string, error) {
	if _, err := os.Stat(hub.Path("etcd.pid")); err != nil {
		return nil, fmt.Errorf("no sandbox is running in %s", hub.Dir)
	}
	address, err := os.ReadFile(hub.Path("etcd.address"))
	if err != nil {
		return nil, err
	}
	client, err := etcd.NewFromURL("http://" + string(address))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	stored, err := client.Get(ctx, "/skydns/", etcd.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("read the hub's etcd: %w", err)
	}
	names := map[string][]string{}
	for _, kv := range stored.Kvs {
		var record struct{ Host, Group string }
		if err := json.Unmarshal(kv.Value, &record); err != nil {
			return nil, fmt.Errorf("%s: %w", kv.Key, err)
		}
		if record.Host != "" {
			names[record.Group] = append(names[record.Group], record.Host)
		}
	}
	return names, nil
}
