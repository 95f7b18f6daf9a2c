package kcm

import (
	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/core/cleanup/podgc"
	"github.com/flyball-io/flyball/internal/core/workload/resourcequota"
)

func (o *options) addCleanupFlags(fs *pflag.FlagSet) {
	fs.BoolVar(&o.collect, "enable-garbage-collector", true, "Run the garbage collector. No other controller depends on it.")
	s := &o.settings.Policy
	s.TerminatedPodThreshold = fs.Int32("terminated-pod-gc-threshold", podgc.DefaultThreshold, "Finished pods that are kept; 0 or less keeps all.")
	fs.DurationVar(&s.QuotaSyncPeriod.Duration, "resource-quota-sync-period", resourcequota.DefaultSyncPeriod, "Longest that a quota which is charged without pause goes without a full recount.")
	raisedTo(o, "resource-quota-sync-period", &s.QuotaSyncPeriod.Duration, 0)
}
