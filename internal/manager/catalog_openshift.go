package manager

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/identity/serviceca"
	"github.com/flyball-io/flyball/internal/core/workload/daemonset"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func openShiftControllers(c *config.Config) []loop.Controller {
	if c.OpenShift == nil {
		return nil
	}
	return []loop.Controller{serviceca.Controller}
}

func daemonSetController(c *config.Config) loop.Controller {
	if c.OpenShift == nil {
		return daemonset.Controller
	}
	selector, _ := labels.Parse(c.OpenShift.DefaultNodeSelector) // ValidateSettings refuses a bad selector.
	return daemonset.OnOpenShift(selector)
}

func serviceCAFile(c *config.Config) string {
	if c.OpenShift == nil {
		return ""
	}
	return c.OpenShift.ServiceCAFile
}
