package config

// AppsSettings tune the controllers of long-running workloads.
type AppsSettings struct {
	// ReplaceStuckPods replaces a StatefulSet's pod that never became ready once its revision is
	// superseded. kube-controller-manager has no such flag, and waits for the pod to be deleted by hand.
	ReplaceStuckPods bool `json:"replaceStuckPods,omitempty"`
}
