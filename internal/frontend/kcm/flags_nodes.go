package kcm

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	netutils "k8s.io/utils/net"

	"github.com/flyball-io/flyball/internal/core/node/lifecycle"
)

func (o *options) addNodeFlags(fs *pflag.FlagSet) {
	s := &o.settings.Nodes
	fs.BoolVar(&s.AllocateCIDRs, "allocate-node-cidrs", false, "Give each Node a part of --cluster-cidr for its pods.")
	fs.StringVar(&s.ClusterCIDR, "cluster-cidr", "", "Address range of pods, or one for each IP family.")
	fs.StringVar(&s.ServiceCIDR, "service-cluster-ip-range", "", "Address range of Services, which no Node is given.")
	fs.Int32Var(&s.MaskSize, "node-cidr-mask-size", 0, "Prefix length of a Node's range in a single-stack cluster; by default that of its IP family's flag.")
	fs.Int32Var(&s.MaskSizeIPv4, "node-cidr-mask-size-ipv4", 0, "Prefix length of a Node's IPv4 range: 24 unless given.")
	fs.Int32Var(&s.MaskSizeIPv6, "node-cidr-mask-size-ipv6", 0, "Prefix length of a Node's IPv6 range: 64 unless given.")
	const byRange = "RangeAllocator"
	allocator := fs.String("cidr-allocator-type", byRange, "How the parts are allocated. There is no other type.")
	o.checks = append(o.checks, func() error {
		if s.AllocateCIDRs && *allocator != byRange {
			return fmt.Errorf("--cidr-allocator-type must be %s, not %q; a cloud's allocator runs in its cloud-controller-manager", byRange, *allocator)
		}
		if ranges, bad := canonicalRanges(s.ClusterCIDR); !bad {
			s.ClusterCIDR = ranges
		}
		// Upstream goes on without a range of Services that it cannot parse.
		if ranges, bad := canonicalRanges(s.ServiceCIDR); bad {
			replace(o, "service-cluster-ip-range", &s.ServiceCIDR, ranges)
		} else {
			s.ServiceCIDR = ranges
		}
		return nil
	})

	usual := lifecycle.Defaults
	period := func(value *time.Duration, name string, byDefault time.Duration, usage string) {
		fs.DurationVar(value, name, byDefault, usage)
		positive(o, name, value)
	}
	fraction := func(name string, byDefault float32, usage string) *float32 {
		value := fs.Float32(name, byDefault, usage)
		raisedTo(o, name, value, 0)
		return value
	}
	period(&s.MonitorPeriod.Duration, "node-monitor-period", usual.MonitorPeriod, "How long a failed Node waits for others before its zone is judged.")
	period(&s.GracePeriod.Duration, "node-monitor-grace-period", usual.GracePeriod, "How long a Node may be silent before it counts as unhealthy.")
	period(&s.StartupGracePeriod.Duration, "node-startup-grace-period", usual.StartupGracePeriod, "The same, for a Node that has never reported.")
	s.EvictionRate = fraction("node-eviction-rate", usual.EvictionRate, "Failed Nodes a second whose pods are evicted, in a healthy zone.")
	s.SecondaryEvictionRate = fraction("secondary-node-eviction-rate", usual.SecondaryEvictionRate, "The same, in a large zone that is unhealthy.")
	s.UnhealthyZoneThreshold = fraction("unhealthy-zone-threshold", usual.UnhealthyShare, "Share of unready Nodes at which a zone counts as unhealthy.")
	s.LargeZoneThreshold = fs.Int32("large-cluster-size-threshold", int32(usual.LargeZone), "Nodes above which a zone counts as large.")
	raisedTo(o, "large-cluster-size-threshold", s.LargeZoneThreshold, 0)
}

// canonicalRanges reads a list as upstream does, which allows leading zeros. It leaves out what is no range.
func canonicalRanges(list string) (canonical string, anyBad bool) {
	var ranges []string
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		if _, parsed, err := netutils.ParseCIDRSloppy(text); err == nil {
			ranges = append(ranges, parsed.String())
		} else if text != "" {
			anyBad = true
		}
	}
	return strings.Join(ranges, ","), anyBad
}
