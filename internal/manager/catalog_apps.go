package manager

import (
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/workload/deployment"
	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/core/workload/statefulset"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func appsControllers(c *config.Config) []loop.Controller {
	return []loop.Controller{
		deployment.Controller, replicaset.Controller, replicaset.ReplicationController, daemonSetController(c),
		statefulset.Controller(statefulset.Options{ReplaceStuckPods: c.Apps.ReplaceStuckPods}),
	}
}
