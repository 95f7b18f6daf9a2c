package autoscaler

import (
	"errors"
	"time"
)

// Options hold for every autoscaler that does not say otherwise.
type Options struct {
	// SyncPeriod is how often each autoscaler reads its metrics.
	SyncPeriod time.Duration
	// Tolerance is the fraction by which a metric may stray from its target.
	Tolerance float64
	// DownscaleStabilization is how long a higher recommendation holds off a lower one.
	DownscaleStabilization time.Duration
	// CPUInitializationPeriod is how long a new pod's CPU samples count only if taken while it was ready.
	CPUInitializationPeriod time.Duration
	// InitialReadinessDelay is how soon after its start an unready pod counts as never having been ready.
	InitialReadinessDelay time.Duration
}

// Defaults are those of kube-controller-manager.
var Defaults = Options{
	SyncPeriod: 15 * time.Second, Tolerance: 0.1, DownscaleStabilization: 5 * time.Minute,
	CPUInitializationPeriod: 5 * time.Minute, InitialReadinessDelay: 30 * time.Second,
}

// Validate checks the options, which Controller takes on trust.
func (o Options) Validate() error {
	if o.SyncPeriod <= 0 {
		return errors.New("the autoscaler's sync period must be above zero")
	}
	if !(o.Tolerance >= 0) || min(o.DownscaleStabilization, o.CPUInitializationPeriod, o.InitialReadinessDelay) < 0 {
		return errors.New("the autoscaler's tolerance, stabilization, initialization period and readiness delay must not be negative")
	}
	return nil
}
