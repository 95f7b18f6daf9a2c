package manager

import (
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/workload/autoscaler"
	"github.com/flyball-io/flyball/internal/core/workload/cronjob"
	"github.com/flyball-io/flyball/internal/core/workload/job"
	"github.com/flyball-io/flyball/internal/core/workload/jobttl"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func batchControllers(c *config.Config) []loop.Controller {
	return []loop.Controller{job.Controller, cronjob.Controller, jobttl.Controller, autoscaler.Controller(c.Batch.Autoscaler())}
}
