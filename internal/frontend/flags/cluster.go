// Package flags holds the flags that several of flyball's own commands share.
package flags

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/manager"
)

// KubeconfigUsage is the help of --kubeconfig.
const KubeconfigUsage = "kubeconfig file; by default $KUBECONFIG, ~/.kube/config, or the pod's own account"

// Cluster holds the flags that say which cluster to reach, as kubectl's do.
type Cluster struct {
	config.Cluster
	flags *pflag.FlagSet
}

// Add defines the flags.
func (f *Cluster) Add(fs *pflag.FlagSet) {
	f.flags = fs
	fs.StringVar(&f.Kubeconfig, "kubeconfig", "", KubeconfigUsage)
	fs.StringVar(&f.Context, "context", "", "context of the kubeconfig to use")
}

// Override applies the flags that were given.
func (f *Cluster) Override(c *config.Cluster) {
	Override(f.flags, "kubeconfig", &c.Kubeconfig, f.Kubeconfig)
	Override(f.flags, "context", &c.Context, f.Context)
}

// Discover reaches the cluster and returns what it serves.
func (f *Cluster) Discover(ctx context.Context) (*wire.Conn, *discovery.Snapshot, error) {
	client, err := f.REST()
	if err != nil {
		return nil, nil, err
	}
	return manager.Discover(ctx, client)
}
