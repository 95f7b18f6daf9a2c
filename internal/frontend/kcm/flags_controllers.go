package kcm

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/cleanup/podgc"
	"github.com/flyball-io/flyball/internal/core/network/endpointslice"
	"github.com/flyball-io/flyball/internal/core/network/mirroring"
	"github.com/flyball-io/flyball/internal/core/workload/autoscaler"
	"github.com/flyball-io/flyball/internal/core/workload/resourcequota"
)

func (o *options) addAutoscalerFlags(fs *pflag.FlagSet) {
	const prefix = "horizontal-pod-autoscaler-"
	duration := func(name string, value time.Duration, usage string) *metav1.Duration {
		d := &metav1.Duration{}
		fs.DurationVar(&d.Duration, prefix+name, value, usage)
		raisedTo(o, prefix+name, &d.Duration, 0)
		return d
	}
	s := &o.settings.Batch
	usual := autoscaler.Defaults
	s.AutoscalerDownscaleStabilization = duration("downscale-stabilization", usual.DownscaleStabilization, "How long a higher recommendation holds off a lower one.")
	s.AutoscalerCPUInitializationPeriod = duration("cpu-initialization-period", usual.CPUInitializationPeriod, "How long a new pod's CPU samples count only once it is ready.")
	s.AutoscalerInitialReadinessDelay = duration("initial-readiness-delay", usual.InitialReadinessDelay, "How soon after its start an unready pod counts as never having been ready.")
	s.AutoscalerTolerance = fs.Float64(prefix+"tolerance", usual.Tolerance, "How far, as a fraction, a metric may stray from its target before anything is scaled.")
	raisedTo(o, prefix+"tolerance", s.AutoscalerTolerance, 0)
	fs.DurationVar(&s.AutoscalerSyncPeriod.Duration, prefix+"sync-period", usual.SyncPeriod, "How often each autoscaler reads its metrics.")
	positive(o, prefix+"sync-period", &s.AutoscalerSyncPeriod.Duration)
}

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

func (o *options) addCleanupFlags(fs *pflag.FlagSet) {
	fs.BoolVar(&o.collect, "enable-garbage-collector", true, "Run the garbage collector. No other controller depends on it.")
	s := &o.settings.Policy
	s.TerminatedPodThreshold = fs.Int32("terminated-pod-gc-threshold", podgc.DefaultThreshold, "Finished pods that are kept; 0 or less keeps all.")
	fs.DurationVar(&s.QuotaSyncPeriod.Duration, "resource-quota-sync-period", resourcequota.DefaultSyncPeriod, "Longest that a quota which is charged without pause goes without a full recount.")
	raisedTo(o, "resource-quota-sync-period", &s.QuotaSyncPeriod.Duration, 0)
}

func (o *options) addStorageFlags(fs *pflag.FlagSet) {
	s := &o.settings.Storage
	fs.BoolVar(&s.DisableForceDetachOnTimeout, "disable-force-detach-on-timeout", false, "Never detach a volume by force from an unhealthy Node that fails to unmount it.")
	provision := fs.Bool("enable-dynamic-provisioning", true, "Provision volumes for claims that match none.")
	o.checks = append(o.checks, func() error {
		s.DisableDynamicProvisioning = !*provision
		return nil
	})
}

// addCloudFlags adds those that ordinary command lines have, and that therefore give no warning. The others are inert.
func (o *options) addCloudFlags(fs *pflag.FlagSet) {
	fs.String("cluster-name", config.DefaultClusterName, "Accepted. Only the cloud controllers read it, and they do not run here.")
	provider := fs.String("cloud-provider", "", "Empty or external. The cloud controllers do not run here.")
	o.checks = append(o.checks, func() error {
		if *provider != "" && !cloudprovider.IsExternal(*provider) {
			return fmt.Errorf("--cloud-provider must be empty or external, not %q; run a cloud-controller-manager, or `flyball run` with cloud.provider in its config file", *provider)
		}
		return nil
	})
}
