package config

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/workload/autoscaler"
)

// AppsSettings tune the controllers of long-running workloads.
type AppsSettings struct {
	// ReplaceStuckPods replaces a StatefulSet's pod that never became ready once its revision is
	// superseded. kube-controller-manager has no such flag, and waits for the pod to be deleted by hand.
	ReplaceStuckPods bool `json:"replaceStuckPods,omitempty"`
}

// BatchSettings tune the batch controllers and the autoscaler. What is left out takes upstream's default;
// the pointers tell that from a setting of zero.
type BatchSettings struct {
	// AutoscalerSyncPeriod is how often each autoscaler reads its metrics: --horizontal-pod-autoscaler-sync-period, 15s.
	AutoscalerSyncPeriod metav1.Duration `json:"autoscalerSyncPeriod,omitzero"`
	// AutoscalerTolerance is how far a metric may stray from its target: --horizontal-pod-autoscaler-tolerance, 0.1.
	AutoscalerTolerance *float64 `json:"autoscalerTolerance,omitempty"`
	// AutoscalerDownscaleStabilization is how long a higher recommendation holds off a lower one:
	// --horizontal-pod-autoscaler-downscale-stabilization, 5m.
	AutoscalerDownscaleStabilization *metav1.Duration `json:"autoscalerDownscaleStabilization,omitempty"`
	// AutoscalerCPUInitializationPeriod is how long a new pod's CPU samples count only once it is ready:
	// --horizontal-pod-autoscaler-cpu-initialization-period, 5m.
	AutoscalerCPUInitializationPeriod *metav1.Duration `json:"autoscalerCPUInitializationPeriod,omitempty"`
	// AutoscalerInitialReadinessDelay is how soon after its start an unready pod counts as never having been ready:
	// --horizontal-pod-autoscaler-initial-readiness-delay, 30s.
	AutoscalerInitialReadinessDelay *metav1.Duration `json:"autoscalerInitialReadinessDelay,omitempty"`
}

// Autoscaler returns the autoscaler's options, with the defaults filled in.
func (s BatchSettings) Autoscaler() autoscaler.Options {
	d := autoscaler.Defaults
	duration := func(set *metav1.Duration, otherwise time.Duration) time.Duration {
		return ptr.Deref(set, metav1.Duration{Duration: otherwise}).Duration
	}
	return autoscaler.Options{
		SyncPeriod:              cmp.Or(s.AutoscalerSyncPeriod.Duration, d.SyncPeriod),
		Tolerance:               ptr.Deref(s.AutoscalerTolerance, d.Tolerance),
		DownscaleStabilization:  duration(s.AutoscalerDownscaleStabilization, d.DownscaleStabilization),
		CPUInitializationPeriod: duration(s.AutoscalerCPUInitializationPeriod, d.CPUInitializationPeriod),
		InitialReadinessDelay:   duration(s.AutoscalerInitialReadinessDelay, d.InitialReadinessDelay),
	}
}

// PolicySettings tune disruption budgets, quotas and the pod garbage collector. What is left out takes upstream's default.
type PolicySettings struct {
	// TerminatedPodThreshold is how many finished pods are kept; 0 or less keeps all: --terminated-pod-gc-threshold, 12500.
	TerminatedPodThreshold *int32 `json:"terminatedPodThreshold,omitempty"`
	// QuotaSyncPeriod is the longest that a busy quota goes without a full recount: --resource-quota-sync-period, 5m.
	QuotaSyncPeriod metav1.Duration `json:"quotaSyncPeriod,omitzero"`
}

// CleanupSettings tune the cleanup controllers.
type CleanupSettings struct{}
