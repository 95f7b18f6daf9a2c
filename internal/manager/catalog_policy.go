package manager

import (
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/cleanup/podgc"
	"github.com/flyball-io/flyball/internal/core/workload/disruption"
	"github.com/flyball-io/flyball/internal/core/workload/resourcequota"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func policyControllers(c *config.Config) []loop.Controller {
	return []loop.Controller{
		disruption.Controller,
		podgc.Controller(podgc.Options{Threshold: int(ptr.Deref(c.Policy.TerminatedPodThreshold, podgc.DefaultThreshold))}),
		resourcequota.Controller(c.Policy.QuotaSyncPeriod.Duration),
	}
}
