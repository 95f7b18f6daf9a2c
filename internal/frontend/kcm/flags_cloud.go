package kcm

import (
	"fmt"

	"github.com/spf13/pflag"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/flyball-io/flyball/internal/config"
)

// addCloudFlags adds those that ordinary command lines have, and that therefore give no warning. The others are inert.
func (o *options) addCloudFlags(fs *pflag.FlagSet) {
	fs.String("cluster-name", config.DefaultClusterName, "Accepted. Only the cloud controllers read it, and they do not run here.")
	provider := fs.String("cloud-provider", "", "Empty or external. The cloud controllers do not run here.")
	o.checks = append(o.checks, func() error {
		if *provider != "" && !cloudprovider.IsExternal(*provider) {
			return fmt.Errorf("--cloud-provider must be empty or external, not %q; run a cloud-controller-manager, or `flyball run` with cloud.provider in its config file", *provider)
		}
		return nil
	})
}
