package manager

import (
	"github.com/flyball-io/flyball/internal/core/workload/deployment"
	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// AppsSettings tune the controllers of long-running workloads.
type AppsSettings struct{}

func (c *Config) appsControllers() []loop.Controller {
	return []loop.Controller{deployment.Controller, replicaset.Controller, replicaset.ReplicationController}
}
