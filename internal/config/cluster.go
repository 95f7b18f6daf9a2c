package config

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Cluster says which cluster to reach, and as whom.
type Cluster struct {
	// Kubeconfig is the file to read: --kubeconfig; $KUBECONFIG, ~/.kube/config, or the pod's own account.
	Kubeconfig string `json:"kubeconfig,omitempty"`
	// Context is the kubeconfig's context to use: --context.
	Context string `json:"context,omitempty"`
	// Server is the API server's address, in place of the kubeconfig's: --master. It implies ignoreDefaultFiles.
	Server string `json:"server,omitempty"`
	// IgnoreDefaultFiles reads neither $KUBECONFIG nor ~/.kube/config.
	IgnoreDefaultFiles bool `json:"ignoreDefaultFiles,omitempty"`
}

// Loader returns the kubeconfig, which is read when it is first used.
func (c Cluster) Loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// The default files hold credentials for other servers.
	if c.IgnoreDefaultFiles || c.Server != "" {
		rules = &clientcmd.ClientConfigLoadingRules{}
	}
	rules.ExplicitPath = c.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.Context}
	overrides.ClusterInfo.Server = c.Server
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// REST returns a client's configuration, whose credentials follow their files.
func (c Cluster) REST() (*rest.Config, error) {
	config, err := wire.Renewing(func() (*rest.Config, error) { return c.Loader().ClientConfig() })
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig a file that names one")
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return config, nil
}
