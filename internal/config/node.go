package config

import (
	"cmp"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/node/ipam"
	"github.com/flyball-io/flyball/internal/core/node/lifecycle"
)

// NodeSettings tune the node controllers. What is left out takes upstream's default; the pointers tell that
// from a setting of zero.
type NodeSettings struct {
	// MonitorPeriod is how long a failed Node waits for others before its zone is judged: --node-monitor-period, 5s.
	MonitorPeriod metav1.Duration `json:"monitorPeriod,omitzero"`
	// GracePeriod is how long a Node may be silent: --node-monitor-grace-period, 50s.
	GracePeriod metav1.Duration `json:"gracePeriod,omitzero"`
	// StartupGracePeriod is the same for a Node that has never reported: --node-startup-grace-period, 1m.
	StartupGracePeriod metav1.Duration `json:"startupGracePeriod,omitzero"`
	// EvictionRate is how many failed Nodes of a zone are tainted a second: --node-eviction-rate, 0.1.
	EvictionRate *float32 `json:"evictionRate,omitempty"`
	// SecondaryEvictionRate is the same in a large, unhealthy zone: --secondary-node-eviction-rate, 0.01.
	SecondaryEvictionRate *float32 `json:"secondaryEvictionRate,omitempty"`
	// LargeZoneThreshold is the number of Nodes above which a zone is large: --large-cluster-size-threshold, 50.
	LargeZoneThreshold *int32 `json:"largeZoneThreshold,omitempty"`
	// UnhealthyZoneThreshold is the share of unready Nodes at which a zone is unhealthy: --unhealthy-zone-threshold, 0.55.
	UnhealthyZoneThreshold *float32 `json:"unhealthyZoneThreshold,omitempty"`

	// AllocateCIDRs gives each Node a part of ClusterCIDR: --allocate-node-cidrs.
	AllocateCIDRs bool `json:"allocateCIDRs,omitempty"`
	// ClusterCIDR is the pods' range, or one of each IP family with a comma between: --cluster-cidr.
	ClusterCIDR string `json:"clusterCIDR,omitempty"`
	// ServiceCIDR holds the Services' ranges, which no Node is given: --service-cluster-ip-range.
	ServiceCIDR string `json:"serviceCIDR,omitempty"`
	// MaskSize is the prefix length of a Node's range in a single-stack cluster: --node-cidr-mask-size.
	MaskSize int32 `json:"maskSize,omitempty"`
	// MaskSizeIPv4 is that of its IPv4 range: --node-cidr-mask-size-ipv4, 24.
	MaskSizeIPv4 int32 `json:"maskSizeIPv4,omitempty"`
	// MaskSizeIPv6 is that of its IPv6 range: --node-cidr-mask-size-ipv6, 64.
	MaskSizeIPv6 int32 `json:"maskSizeIPv6,omitempty"`
}

// Lifecycle returns the node lifecycle controller's options, with the defaults filled in.
func (s NodeSettings) Lifecycle() lifecycle.Options {
	d := lifecycle.Defaults
	return lifecycle.Options{
		MonitorPeriod:         cmp.Or(s.MonitorPeriod.Duration, d.MonitorPeriod),
		GracePeriod:           cmp.Or(s.GracePeriod.Duration, d.GracePeriod),
		StartupGracePeriod:    cmp.Or(s.StartupGracePeriod.Duration, d.StartupGracePeriod),
		EvictionRate:          ptr.Deref(s.EvictionRate, d.EvictionRate),
		SecondaryEvictionRate: ptr.Deref(s.SecondaryEvictionRate, d.SecondaryEvictionRate),
		LargeZone:             int(ptr.Deref(s.LargeZoneThreshold, int32(d.LargeZone))),
		UnhealthyShare:        ptr.Deref(s.UnhealthyZoneThreshold, d.UnhealthyShare),
	}
}

// Ranges returns the address ranges from which Nodes' ranges are allocated.
func (s NodeSettings) Ranges() (ipam.Ranges, error) {
	if !s.AllocateCIDRs {
		return ipam.Ranges{}, nil
	}
	return ipam.Settings{
		ClusterCIDR: s.ClusterCIDR, ServiceCIDR: s.ServiceCIDR,
		MaskSize: int(s.MaskSize), MaskSizeIPv4: int(s.MaskSizeIPv4), MaskSizeIPv6: int(s.MaskSizeIPv6),
	}.Ranges()
}

func (s NodeSettings) validate() error {
	switch o := s.Lifecycle(); {
	case min(o.MonitorPeriod, o.GracePeriod, o.StartupGracePeriod) < 0:
		return errors.New("monitorPeriod, gracePeriod and startupGracePeriod must not be negative")
	case min(o.EvictionRate, o.SecondaryEvictionRate, o.UnhealthyShare) < 0 || o.LargeZone < 0:
		return errors.New("evictionRate, secondaryEvictionRate, largeZoneThreshold and unhealthyZoneThreshold must not be negative")
	}
	_, err := s.Ranges()
	return err
}
