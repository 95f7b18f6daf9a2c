package manager

import (
	"github.com/flyball-io/flyball/internal/core/workload/deployment"
	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/core/workload/statefulset"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// AppsSettings tune the controllers of long-running workloads.
type AppsSettings struct {
	// ReplaceStuckPods replaces a StatefulSet's pod that never became ready once its revision is
	// superseded. kube-controller-manager has no such flag, and waits for the pod to be deleted by hand.
	ReplaceStuckPods bool `json:"replaceStuckPods,omitempty"`
}

func (c *Config) appsControllers() []loop.Controller {
	return []loop.Controller{
		deployment.Controller, replicaset.Controller, replicaset.ReplicationController, c.daemonSetController(),
		statefulset.Controller(statefulset.Options{ReplaceStuckPods: c.Apps.ReplaceStuckPods}),
	}
}
