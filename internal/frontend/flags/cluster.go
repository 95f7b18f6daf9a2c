// Package flags holds the flags that several of flyball's own commands share.
package flags

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Cluster says which cluster to reach, as kubectl's do.
type Cluster struct {
	Kubeconfig, Context string
	// Master is the API server's address in place of the kubeconfig's. Only front ends have a flag for it.
	Master string
}

// Add defines the flags.
func (f *Cluster) Add(fs *pflag.FlagSet) {
	fs.StringVar(&f.Kubeconfig, "kubeconfig", "", "kubeconfig file; by default $KUBECONFIG, ~/.kube/config, or the pod's own account")
	fs.StringVar(&f.Context, "context", "", "context of the kubeconfig to use")
}

func (f *Cluster) Loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.Context})
}

// Config returns the way to the cluster.
func (f *Cluster) Config() (*rest.Config, error) {
	if f.Master != "" {
		config, err := wire.Renewing(func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags(f.Master, f.Kubeconfig) })
		if err != nil {
			return nil, fmt.Errorf("--kubeconfig and --master: %w", err)
		}
		return config, nil
	}
	config, err := wire.Renewing(func() (*rest.Config, error) { return f.Loader().ClientConfig() })
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig a file that names one, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return config, nil
}

// Discover reaches the cluster and returns what it serves.
func (f *Cluster) Discover(ctx context.Context) (*wire.Conn, *discovery.Snapshot, error) {
	config, err := f.Config()
	if err != nil {
		return nil, nil, err
	}
	conn, err := wire.Dial(config)
	if err != nil {
		return nil, nil, err
	}
	tracker, err := discovery.New(conn)
	if err != nil {
		return nil, nil, err
	}
	served, err := tracker.Refresh(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot use the API server at %s: %w", config.Host, err)
	}
	return conn, served, nil
}
