package kcm

import (
	"time"

	"github.com/spf13/pflag"
)

func (o *options) addNodeFlags(fs *pflag.FlagSet) {
	o.await(fs, "node-ipam-controller", func(fs *pflag.FlagSet) {
		fs.Bool("allocate-node-cidrs", false, "Give each Node a part of --cluster-cidr for its pods.")
		fs.String("cidr-allocator-type", "RangeAllocator", "How the parts are allocated.")
		fs.String("cluster-cidr", "", "Address range of pods, or one for each IP family.")
		fs.String("service-cluster-ip-range", "", "Address range of Services, which no Node is given.")
		fs.Int32("node-cidr-mask-size", 0, "Prefix length of a Node's range in a single-stack cluster: 24 for IPv4 and 64 for IPv6 unless given.")
		fs.Int32("node-cidr-mask-size-ipv4", 0, "Prefix length of a Node's IPv4 range: 24 unless given.")
		fs.Int32("node-cidr-mask-size-ipv6", 0, "Prefix length of a Node's IPv6 range: 64 unless given.")
	})
	o.await(fs, "node-lifecycle-controller", func(fs *pflag.FlagSet) {
		fs.Duration("node-monitor-period", 5*time.Second, "How often the health of Nodes is judged.")
		fs.Duration("node-monitor-grace-period", 50*time.Second, "How long a Node may be silent before it counts as unhealthy.")
		fs.Duration("node-startup-grace-period", time.Minute, "The same, for a Node that has never reported.")
		fs.Float32("node-eviction-rate", 0.1, "Failed Nodes a second whose pods are evicted, in a healthy zone.")
		fs.Float32("secondary-node-eviction-rate", 0.01, "The same, in a large zone that is unhealthy.")
		fs.Int32("large-cluster-size-threshold", 50, "Nodes above which a zone counts as large.")
		fs.Float32("unhealthy-zone-threshold", 0.55, "Share of unready Nodes at which a zone counts as unhealthy.")
	})
}
