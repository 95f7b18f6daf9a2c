package kcm

import (
	"time"

	"github.com/spf13/pflag"
)

func (o *options) addCloudFlags(fs *pflag.FlagSet) {
	o.await(fs, "cloud-node-controller", func(fs *pflag.FlagSet) {
		fs.String("cloud-provider", "", "Name of the cloud provider, or external.")
		fs.String("cloud-config", "", "The provider's configuration file.")
		fs.String("external-cloud-volume-plugin", "", "Provider whose volumes are served when --cloud-provider is external.")
	})
	o.await(fs, "node-route-controller", func(fs *pflag.FlagSet) {
		fs.String("cluster-name", "kubernetes", "Name by which the cloud's resources are marked as this cluster's.")
		fs.Bool("configure-cloud-routes", true, "Route each Node's pod range in the cloud.")
		fs.Duration("route-reconciliation-period", 10*time.Second, "How often the cloud's routes are compared with the Nodes.")
	})
}
