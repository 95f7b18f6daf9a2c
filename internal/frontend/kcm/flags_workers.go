package kcm

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
)

// workerFlag sets how many keys a controller syncs at once.
type workerFlag struct {
	name, controller string
	upstreamDefault  int32
	// takesZero says that upstream starts with no workers, and the controller then does nothing.
	takesZero bool
	// shown is its field in /configz.
	shown *int32
}

var workerFlags = workerFlagsIn(&configuration{})

func workerFlagsIn(c *configuration) []workerFlag {
	return []workerFlag{
		{"concurrent-cron-job-syncs", "cronjob-controller", 5, false, &c.CronJobController.ConcurrentCronJobSyncs},
		{"concurrent-daemonset-syncs", "daemonset-controller", 2, false, &c.DaemonSetController.ConcurrentDaemonSetSyncs},
		{"concurrent-deployment-syncs", "deployment-controller", 5, true, &c.DeploymentController.ConcurrentDeploymentSyncs},
		{"concurrent-device-taint-eviction-syncs", "device-taint-eviction-controller", 8, false, &c.DeviceTaintEvictionController.ConcurrentSyncs},
		{"concurrent-disruption-syncs", "disruption-controller", 1, true, &c.DisruptionController.ConcurrentDisruptionSyncs},
		{"concurrent-endpoint-syncs", "endpoints-controller", 5, true, &c.EndpointController.ConcurrentEndpointSyncs},
		{"concurrent-ephemeralvolume-syncs", "ephemeral-volume-controller", 5, false, &c.EphemeralVolumeController.ConcurrentEphemeralVolumeSyncs},
		{"concurrent-gc-syncs", collector, 20, true, &c.GarbageCollectorController.ConcurrentGCSyncs},
		{"concurrent-horizontal-pod-autoscaler-syncs", "horizontal-pod-autoscaler-controller", 5, false, &c.HPAController.ConcurrentHorizontalPodAutoscalerSyncs},
		{"concurrent-job-syncs", "job-controller", 5, false, &c.JobController.ConcurrentJobSyncs},
		{"concurrent-namespace-syncs", "namespace-controller", 10, true, &c.NamespaceController.ConcurrentNamespaceSyncs},
		{"concurrent-rc-syncs", "replicationcontroller-controller", 5, true, &c.ReplicationController.ConcurrentRCSyncs},
		{"concurrent-replicaset-syncs", "replicaset-controller", 5, true, &c.ReplicaSetController.ConcurrentRSSyncs},
		{"concurrent-resource-quota-syncs", "resourcequota-controller", 5, true, &c.ResourceQuotaController.ConcurrentResourceQuotaSyncs},
		{"concurrent-resourceclaim-syncs", "resourceclaim-controller", 50, false, &c.ResourceClaimController.ConcurrentSyncs},
		{"concurrent-service-endpoint-syncs", "endpointslice-controller", 5, false, &c.EndpointSliceController.ConcurrentServiceEndpointSyncs},
		{"concurrent-serviceaccount-token-syncs", "serviceaccount-token-controller", 5, true, &c.SAController.ConcurrentSATokenSyncs},
		{"concurrent-statefulset-syncs", "statefulset-controller", 5, false, &c.StatefulSetController.ConcurrentStatefulSetSyncs},
		{"concurrent-ttl-after-finished-syncs", "ttl-after-finished-controller", 5, true, &c.TTLAfterFinishedController.ConcurrentTTLSyncs},
		{"concurrent-validating-admission-policy-status-syncs", "validatingadmissionpolicy-status-controller", 5, false, &c.ValidatingAdmissionPolicyStatusController.ConcurrentPolicySyncs},
		{"mirroring-concurrent-service-endpoint-syncs", "endpointslice-mirroring-controller", 5, false, &c.EndpointSliceMirroringController.MirroringConcurrentServiceEndpointSyncs},
	}
}

func (o *options) addWorkerFlags(fs *pflag.FlagSet) {
	for _, f := range workerFlags {
		o.workers[f.name] = fs.Int32(f.name, f.upstreamDefault, fmt.Sprintf("Objects that %s syncs at once. It binds only when given.", f.controller))
		o.checks = append(o.checks, func() error { return o.checkWorkers(f) })
	}
}

func (o *options) checkWorkers(f workerFlag) error {
	switch count := o.workers[f.name]; {
	case *count > config.MaxWorkers:
		replace(o, f.name, count, config.MaxWorkers)
	case *count < 1 && f.takesZero:
		o.warn("this controller is off, since it is given no workers", "controller", f.controller, "flag", "--"+f.name)
	case *count < 1:
		return fmt.Errorf("--%s must be at least 1, not %d", f.name, *count)
	}
	return nil
}

func (o *options) hasNoWorkers(controller string) bool {
	return slices.ContainsFunc(workerFlags, func(f workerFlag) bool { return f.controller == controller && *o.workers[f.name] < 1 })
}

// givenWorkers returns, by controller, the counts that were given for those that run.
func (o *options) givenWorkers(running []string) map[string]int {
	workers := map[string]int{}
	for _, f := range workerFlags {
		if o.all.Changed(f.name) && slices.Contains(running, f.controller) {
			workers[f.controller] = int(*o.workers[f.name])
		}
	}
	return workers
}
