package config

import "k8s.io/apimachinery/pkg/labels"

// OpenShiftSettings ask for what OpenShift's build of kube-controller-manager does beyond upstream's.
type OpenShiftSettings struct {
	// DefaultNodeSelector limits the DaemonSets of namespaces that have no selector of their own.
	DefaultNodeSelector string `json:"defaultNodeSelector,omitempty"`
	// ServiceCAFile holds certificates for token Secrets.
	ServiceCAFile string `json:"serviceCAFile,omitempty"`
}

func (s *OpenShiftSettings) validate() error {
	if s == nil {
		return nil
	}
	_, err := labels.Parse(s.DefaultNodeSelector)
	return under("defaultNodeSelector", err)
}
