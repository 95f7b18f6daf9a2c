package kcm

import (
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/autoscaler"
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
