package manager

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/network/endpoints"
	"github.com/flyball-io/flyball/internal/core/network/endpointslice"
	"github.com/flyball-io/flyball/internal/core/network/mirroring"
	"github.com/flyball-io/flyball/internal/core/network/servicecidr"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// NetworkSettings tune the controllers of Services. Zero values mean upstream's defaults.
type NetworkSettings struct {
	// EndpointsBatchPeriod holds a pod's change back from Endpoints: --endpoint-updates-batch-period, 0.
	EndpointsBatchPeriod metav1.Duration `json:"endpointsBatchPeriod,omitzero"`
	// EndpointSliceBatchPeriod holds a pod's change back from EndpointSlices: --endpointslice-updates-batch-period, 0.
	EndpointSliceBatchPeriod metav1.Duration `json:"endpointSliceBatchPeriod,omitzero"`
	// MaxEndpointsPerSlice is at most 1000: --max-endpoints-per-slice, 100.
	MaxEndpointsPerSlice int32 `json:"maxEndpointsPerSlice,omitempty"`
	// MirroringBatchPeriod holds a change to Endpoints back from their mirror: --mirroring-endpointslice-updates-batch-period, 0.
	MirroringBatchPeriod metav1.Duration `json:"mirroringBatchPeriod,omitzero"`
	// MirroringMaxEndpointsPerSubset is at most 1000: --mirroring-max-endpoints-per-subset, 1000.
	MirroringMaxEndpointsPerSubset int32 `json:"mirroringMaxEndpointsPerSubset,omitempty"`
}

func (s NetworkSettings) slices() endpointslice.Options {
	return endpointslice.Options{PerSlice: int(s.MaxEndpointsPerSlice), BatchPeriod: s.EndpointSliceBatchPeriod.Duration}
}

func (s NetworkSettings) mirroring() mirroring.Options {
	return mirroring.Options{PerSubset: int(s.MirroringMaxEndpointsPerSubset), BatchPeriod: s.MirroringBatchPeriod.Duration}
}

func (c *Config) networkControllers() []loop.Controller {
	s := c.Network
	return []loop.Controller{
		endpoints.Controller(s.EndpointsBatchPeriod.Duration),
		endpointslice.Controller(s.slices()),
		mirroring.Controller(s.mirroring()),
		servicecidr.Controller,
	}
}
