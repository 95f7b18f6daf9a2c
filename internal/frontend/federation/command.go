// Package federation is the front end that takes the command line of Federation v1's controller manager.
package federation

import (
	"net"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager"
)

// Name is the program's.
const Name = "federation-controller-manager"

const (
	federationSlice = "federation"
	// federationLock is the name of Federation v1's lock, which is here a Lease.
	federationLock = "federation-controller-manager-leader-election"
)

// oldLocks are the values of --leader-elect-resource-lock that client-go has dropped.
var oldLocks = []string{"endpoints", "configmaps", "endpointsleases", "configmapsleases"}

// inertFederationFlags says why each has no effect.
var inertFederationFlags = map[string]string{
	"log-flush-frequency":   "the log is not buffered",
	"logtostderr":           "the log always goes to standard error",
	"kube-api-content-type": "objects of any kind are read as JSON",
}

// workerFlags gives the resource that each limits.
var workerFlags = map[string]string{"concurrent-service-syncs": "services", "concurrent-job-syncs": "jobs", "concurrent-replicaset-syncs": "replicasets"}

// federationFrontEnd holds the flags of Federation v1's controller manager.
type federationFrontEnd struct {
	flags    *pflag.FlagSet
	native   flags.Federation
	settings config.FederationSettings
	log      config.LogSettings

	hub                   config.Cluster
	address               net.IP
	port                  uint16
	profiling, contention bool
	verbosity             int
	qps                   float32
	burst                 int
	controllers           []string
	elect                 bool
	election              claim.Timing
	lock                  string

	warnings []manager.Warning
}

// Command returns `flyball federation-controller-manager`.
func Command() *cobra.Command {
	var f federationFrontEnd
	cmd := &cobra.Command{
		Use:   Name,
		Short: "Run federation with the flags of Federation v1's controller manager",
		Long: `Run federation with the flags and defaults of Federation v1's controller manager. Every object of the hub is federated.
A copy of flyball, or a link to it, that is named federation-controller-manager runs this command.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			process, err := f.process()
			if err != nil {
				return err
			}
			return process.Run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f.add(cmd.Flags())
	return cmd
}

func (f *federationFrontEnd) add(fs *pflag.FlagSet) {
	f.flags = fs
	fs.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	f.native.Add(fs, config.DedicatedHub)
	flags.AddLog(fs, &f.log)
	fs.IntVarP(&f.verbosity, "v", "v", 0, "4 or more means --log-level=debug")
	fs.Bool("logtostderr", true, "no effect")
	fs.Duration("log-flush-frequency", 5*time.Second, "no effect")
	fs.String("kube-api-content-type", "", "no effect")

	fs.IPVar(&f.address, "address", net.IPv4zero, "address for /healthz, /metrics and profiles, in plain HTTP")
	fs.Uint16Var(&f.port, "port", 10253, "port for them")
	fs.BoolVar(&f.profiling, "profiling", false, "serve /debug/pprof/ to anyone, or with false to nobody; without the flag, only to loopback")
	fs.BoolVar(&f.contention, "contention-profiling", false, "also profile blocking")

	fs.StringVar(&f.hub.Kubeconfig, "kubeconfig", "", "kubeconfig file of the hub")
	fs.StringVar(&f.hub.Server, "master", "", "address of the hub, in place of the kubeconfig's")
	fs.Float32Var(&f.qps, "federated-api-qps", 20, "requests a second to the hub, for each controller; binds only if it or the burst is given")
	fs.IntVar(&f.burst, "federated-api-burst", 30, "burst of requests to the hub")
	for flag, resource := range workerFlags {
		fs.Int(flag, 10, resource+" synced at once; binds only if given")
	}

	fs.StringSliceVar(&f.controllers, "controllers", nil, "kinds to switch on or off, as secrets=false or *,-secrets: namespaces, configmaps, secrets, "+
		"daemonsets, deployments, replicasets, horizontalpodautoscalers, jobs, ingresses, services and service-dns (default all)")
	fs.DurationVar(&f.settings.ProbePeriod.Duration, "cluster-monitor-period", 40*time.Second, "pause between probes of a member")
	fs.DurationVar(&f.settings.AutoscalerWindow.Duration, "hpa-scale-forbidden-window", config.DefaultAutoscalerWindow, "how long a member's autoscaler limits stay after it scales")
	fs.StringVar(&f.settings.HubOnlyNamespace, "federation-only-namespace", config.DefaultHubOnlyNamespace, "namespace that holds the lock and is never federated")

	fs.BoolVar(&f.elect, "leader-elect", false, "hold the Lease "+federationLock+" while working")
	fs.DurationVar(&f.election.Duration, "leader-elect-lease-duration", claim.IncumbentTiming.Duration, "how long others wait for a renewal")
	fs.DurationVar(&f.election.Deadline, "leader-elect-renew-deadline", claim.IncumbentTiming.Deadline, "how long the leader works without a renewal")
	fs.DurationVar(&f.election.Period, "leader-elect-retry-period", claim.IncumbentTiming.Period, "pause between renewals")
	fs.StringVar(&f.lock, "leader-elect-resource-lock", "endpoints", "leases, or an old name that now means the same")
}
