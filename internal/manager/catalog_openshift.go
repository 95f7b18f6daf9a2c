package manager

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/core/identity/serviceca"
	"github.com/flyball-io/flyball/internal/core/workload/daemonset"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// OpenShiftSettings ask for what OpenShift's build of kube-controller-manager does beyond upstream's.
type OpenShiftSettings struct {
	// DefaultNodeSelector limits the DaemonSets of namespaces that have no selector of their own.
	DefaultNodeSelector labels.Selector
	// ServiceCAFile, if set, holds certificates for token Secrets.
	ServiceCAFile string
}

func (c *Config) openShiftControllers() []loop.Controller {
	if c.OpenShift == nil {
		return nil
	}
	return []loop.Controller{serviceca.Controller}
}

func (c *Config) daemonSetController() loop.Controller {
	if c.OpenShift == nil {
		return daemonset.Controller
	}
	return daemonset.OnOpenShift(c.OpenShift.DefaultNodeSelector)
}

func (c *Config) serviceCAFile() string {
	if c.OpenShift == nil {
		return ""
	}
	return c.OpenShift.ServiceCAFile
}
