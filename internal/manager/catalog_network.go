package manager

import (
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/network/endpoints"
	"github.com/flyball-io/flyball/internal/core/network/endpointslice"
	"github.com/flyball-io/flyball/internal/core/network/mirroring"
	"github.com/flyball-io/flyball/internal/core/network/servicecidr"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func networkControllers(c *config.Config) []loop.Controller {
	s := c.Network
	return []loop.Controller{
		endpoints.Controller(s.EndpointsBatchPeriod.Duration),
		endpointslice.Controller(s.Slices()),
		mirroring.Controller(s.Mirroring()),
		servicecidr.Controller,
	}
}
