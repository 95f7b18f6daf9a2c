package kcm

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/core/network/endpointslice"
	"github.com/flyball-io/flyball/internal/core/network/mirroring"
)

func (o *options) addNetworkFlags(fs *pflag.FlagSet) {
	period := func(value *time.Duration, name, usage string) {
		fs.DurationVar(value, name, 0, usage)
		raisedTo(o, name, value, 0)
	}
	size := func(value *int32, name string, byDefault int32, usage string) {
		fs.Int32Var(value, name, byDefault, usage)
		within(o, name, value, 1, 1000)
	}
	s := &o.settings.Network
	period(&s.EndpointsBatchPeriod.Duration, "endpoint-updates-batch-period", "How long a pod's change waits for others before Endpoints are written.")
	period(&s.EndpointSliceBatchPeriod.Duration, "endpointslice-updates-batch-period", "How long a pod's change waits for others before EndpointSlices are written.")
	period(&s.MirroringBatchPeriod.Duration, "mirroring-endpointslice-updates-batch-period", "How long a change to Endpoints waits for others before it is mirrored.")
	size(&s.MaxEndpointsPerSlice, "max-endpoints-per-slice", endpointslice.DefaultPerSlice, "Most endpoints in an EndpointSlice.")
	size(&s.MirroringMaxEndpointsPerSubset, "mirroring-max-endpoints-per-subset", mirroring.DefaultPerSubset, "Most addresses of a subset that are mirrored.")
}
