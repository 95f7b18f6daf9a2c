package manager

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/flyball-io/flyball/internal/core/cloud/loadbalancer"
	"github.com/flyball-io/flyball/internal/core/cloud/nodeinit"
	"github.com/flyball-io/flyball/internal/core/cloud/nodelifecycle"
	"github.com/flyball-io/flyball/internal/core/cloud/provider"
	"github.com/flyball-io/flyball/internal/core/cloud/route"
	"github.com/flyball-io/flyball/internal/core/cloud/static"
	"github.com/flyball-io/flyball/internal/core/node/ipam"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// CloudSettings set up the cloud controllers. The flags are a cloud-controller-manager's.
type CloudSettings struct {
	// Provider is static, or one that the program's main has registered: --cloud-provider. Without it the controllers are off.
	Provider string `json:"provider,omitempty"`
	// ConfigFile is the provider's own: --cloud-config. Only a process that runs a cloud controller opens it.
	ConfigFile string `json:"configFile,omitempty"`
	// ClusterName marks the cloud's resources as this cluster's: --cluster-name, kubernetes.
	ClusterName string `json:"clusterName,omitempty"`
	// LeaseName is the incumbent's Lease in kube-system: --leader-elect-resource-name, cloud-controller-manager.
	LeaseName string `json:"leaseName,omitempty"`
	// AddressPeriod is how often each Node's addresses are asked for: --node-status-update-frequency, 5m.
	AddressPeriod metav1.Duration `json:"addressPeriod,omitzero"`
	// RoutePeriod is how often the cloud's routes are listed: --route-reconciliation-period, 10s.
	RoutePeriod metav1.Duration `json:"routePeriod,omitzero"`
	// BalancerWorkers is how many load balancers are asked for at once: --concurrent-service-syncs, 1.
	BalancerWorkers int `json:"balancerWorkers,omitempty"`
}

// cloudNames are the controllers that a cloud-controller-manager would run.
var cloudNames = []string{nodeinit.Name, nodelifecycle.Name, loadbalancer.Name, route.Name}

// IsCloud reports whether the controller is one that needs a cloud provider.
func IsCloud(c loop.Controller) bool { return slices.Contains(cloudNames, c.Name) }

func (s CloudSettings) incumbent() claim.Incumbent {
	return claim.Incumbent{Namespace: metav1.NamespaceSystem, Name: cmp.Or(s.LeaseName, "cloud-controller-manager"), Timing: claim.IncumbentTiming}
}

// validateCloud checks the settings, and that they suffice for the cloud controllers among those chosen.
func (c *Config) validateCloud(chosen []loop.Controller) error {
	switch s := c.Cloud; {
	case s.Provider == "":
		if at := slices.IndexFunc(chosen, IsCloud); at >= 0 {
			return fmt.Errorf("%s needs cloud.provider in the config file", chosen[at].Name)
		}
		if s != (CloudSettings{}) {
			return errors.New("cloud: provider is required")
		}
		return nil
	case s.Provider == static.Name && s.ConfigFile == "":
		return errors.New("cloud: the static provider needs configFile")
	case s.Provider != static.Name && !cloudprovider.IsCloudProvider(s.Provider):
		return fmt.Errorf("cloud: provider %q is not linked into this program; only %s is built in", s.Provider, static.Name)
	case len(validation.IsDNS1123Subdomain(s.incumbent().Name)) > 0:
		return fmt.Errorf("cloud: leaseName %q cannot name a Lease", s.LeaseName)
	case min(s.AddressPeriod.Duration, s.RoutePeriod.Duration) < 0 || s.BalancerWorkers < 0:
		return errors.New("cloud: addressPeriod, routePeriod and balancerWorkers must not be negative")
	}
	ranges, err := ipam.ParsePrefixes(c.Nodes.ClusterCIDR)
	if err != nil {
		return fmt.Errorf("nodes: clusterCIDR: %w", err)
	}
	if len(ranges) == 0 && slices.ContainsFunc(chosen, func(c loop.Controller) bool { return c.Name == route.Name }) {
		return fmt.Errorf("%s needs nodes.clusterCIDR in the config file, to tell which routes are the cluster's", route.Name)
	}
	return nil
}

// build stands in for cloudprovider.InitCloudProvider, which ends the process if the file cannot be opened.
func (s CloudSettings) build() (cloudprovider.Interface, error) {
	switch {
	case s.Provider == static.Name:
		return static.Open(s.ConfigFile)
	case s.ConfigFile == "":
		return cloudprovider.GetCloudProvider(s.Provider, nil)
	}
	file, err := os.Open(s.ConfigFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return cloudprovider.GetCloudProvider(s.Provider, file)
}

func (c *Config) cloudControllers() []loop.Controller {
	s := c.Cloud
	source := &provider.Source{Name: s.Provider, Cluster: cmp.Or(s.ClusterName, "kubernetes"), Build: s.build}
	ranges, _ := ipam.ParsePrefixes(c.Nodes.ClusterCIDR) // With a provider, no slice resolves while they are bad.
	controllers := []loop.Controller{
		nodeinit.Controller(source, cmp.Or(s.AddressPeriod.Duration, 5*time.Minute)),
		nodelifecycle.Controller(source, c.Nodes.lifecycle().MonitorPeriod),
		loadbalancer.Controller(source, cmp.Or(s.BalancerWorkers, 1)),
		route.Controller(source, ranges, cmp.Or(s.RoutePeriod.Duration, 10*time.Second)),
	}
	for i := range controllers {
		controllers[i].OptIn = controllers[i].OptIn || s.Provider == ""
		controllers[i].FieldManager = "cloud-controller-manager"
	}
	return controllers
}
