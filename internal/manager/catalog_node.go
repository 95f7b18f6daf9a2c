package manager

import (
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/node/ipam"
	"github.com/flyball-io/flyball/internal/core/node/lifecycle"
	"github.com/flyball-io/flyball/internal/core/node/tainteviction"
	"github.com/flyball-io/flyball/internal/core/node/ttl"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func nodeControllers(c *config.Config) []loop.Controller {
	ranges, _ := c.Nodes.Ranges() // ValidateSettings refuses bad ranges.
	return []loop.Controller{
		lifecycle.Controller(c.Nodes.Lifecycle()),
		tainteviction.Controller,
		withRemedy(ipam.Controller(ranges), "run it with nodes.allocateCIDRs and nodes.clusterCIDR in the config file"),
		ttl.Controller,
	}
}
