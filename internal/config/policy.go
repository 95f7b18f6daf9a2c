package config

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PolicySettings tune disruption budgets, quotas and the pod garbage collector. What is left out takes upstream's default.
type PolicySettings struct {
	// TerminatedPodThreshold is how many finished pods are kept; 0 or less keeps all: --terminated-pod-gc-threshold, 12500.
	TerminatedPodThreshold *int32 `json:"terminatedPodThreshold,omitempty"`
	// QuotaSyncPeriod is the longest that a busy quota goes without a full recount: --resource-quota-sync-period, 5m.
	QuotaSyncPeriod metav1.Duration `json:"quotaSyncPeriod,omitzero"`
}
