package kcm

import (
	"fmt"

	"github.com/spf13/pflag"
)

// workerFlag sets how many keys a controller syncs at once.
type workerFlag struct {
	name, controller string
	upstreamDefault  int32
}

var workerFlags = []workerFlag{
	{"concurrent-cron-job-syncs", "cronjob-controller", 5},
	{"concurrent-daemonset-syncs", "daemonset-controller", 2},
	{"concurrent-deployment-syncs", "deployment-controller", 5},
	{"concurrent-device-taint-eviction-syncs", "device-taint-eviction-controller", 8},
	{"concurrent-disruption-syncs", "disruption-controller", 1},
	{"concurrent-endpoint-syncs", "endpoints-controller", 5},
	{"concurrent-ephemeralvolume-syncs", "ephemeral-volume-controller", 5},
	{"concurrent-gc-syncs", collector, 20},
	{"concurrent-horizontal-pod-autoscaler-syncs", "horizontal-pod-autoscaler-controller", 5},
	{"concurrent-job-syncs", "job-controller", 5},
	{"concurrent-namespace-syncs", "namespace-controller", 10},
	{"concurrent-rc-syncs", "replicationcontroller-controller", 5},
	{"concurrent-replicaset-syncs", "replicaset-controller", 5},
	{"concurrent-resource-quota-syncs", "resourcequota-controller", 5},
	{"concurrent-resourceclaim-syncs", "resourceclaim-controller", 50},
	{"concurrent-service-endpoint-syncs", "endpointslice-controller", 5},
	{"concurrent-serviceaccount-token-syncs", "serviceaccount-token-controller", 5},
	{"concurrent-statefulset-syncs", "statefulset-controller", 5},
	{"concurrent-ttl-after-finished-syncs", "ttl-after-finished-controller", 5},
	{"concurrent-validating-admission-policy-status-syncs", "validatingadmissionpolicy-status-controller", 5},
	{"mirroring-concurrent-service-endpoint-syncs", "endpointslice-mirroring-controller", 5},
}

const mostWorkers = 10000

func (o *options) addWorkerFlags(fs *pflag.FlagSet) {
	for _, f := range workerFlags {
		o.workers[f.name] = fs.Int32(f.name, f.upstreamDefault, fmt.Sprintf("Objects that %s syncs at once. It binds only when given.", f.controller))
		within(o, f.name, o.workers[f.name], 1, mostWorkers)
	}
}
