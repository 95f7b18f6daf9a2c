package kcm

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	cliflag "k8s.io/component-base/cli/flag"
	baseconfig "k8s.io/component-base/config"
	baseoptions "k8s.io/component-base/config/options"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/manager"
)

// options hold the command line.
type options struct {
	sections cliflag.NamedFlagSets
	all      *pflag.FlagSet
	// inert holds, by flag, why it has no effect.
	inert map[string]string
	// checks refuse what a flag's type lets through.
	checks []func() error

	kubeconfig, master, contentType string
	qps                             float32
	burst                           int32
	accounts                        bool

	controllers     []string
	collect         bool
	gates           gates
	election        baseconfig.LeaderElectionConfiguration
	migrate         bool
	migrationFile   string
	shutdownTimeout time.Duration
	workers         map[string]*int32
	settings        manager.Settings

	serving *serving
	logs    *logsapi.LoggingConfiguration
	version string
}

func newOptions() *options {
	o := &options{
		all: pflag.NewFlagSet(name, pflag.ContinueOnError), inert: map[string]string{},
		gates: gates{}, workers: map[string]*int32{}, serving: newServing(), logs: logsapi.NewLoggingConfiguration(),
	}
	o.addGenericFlags(o.sections.FlagSet("generic"))
	o.addElectionFlags(o.sections.FlagSet("leader election"))
	o.serving.addFlags(&o.sections)
	logsapi.AddFlags(o.logs, o.sections.FlagSet("logs"))
	o.addWorkerFlags(o.sections.FlagSet("worker"))
	o.addAutoscalerFlags(o.sections.FlagSet("autoscaler"))
	o.addNetworkFlags(o.sections.FlagSet("service"))
	o.addCleanupFlags(o.sections.FlagSet("cleanup"))
	o.addIdentityFlags(o.sections.FlagSet("identity"))
	o.addNodeFlags(o.sections.FlagSet("node"))
	o.addStorageFlags(o.sections.FlagSet("storage"))
	o.addCloudFlags(o.sections.FlagSet("cloud"))
	o.addInertFlags(o.sections.FlagSet("inert"))
	for _, fs := range o.sections.FlagSets {
		o.all.AddFlagSet(fs)
	}
	return o
}

func (o *options) addGenericFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.kubeconfig, "kubeconfig", "", "Kubeconfig file of the process's own identity; by default the pod's account.")
	fs.StringVar(&o.master, "master", "", "Address of the API server, in place of the kubeconfig's.")
	fs.StringVar(&o.contentType, "kube-api-content-type", runtime.ContentTypeProtobuf, "Encoding of built-in kinds: protobuf or application/json.")
	fs.Float32Var(&o.qps, "kube-api-qps", 20, "Requests a second for each controller. It binds only when given; otherwise requests in flight are capped.")
	fs.Int32Var(&o.burst, "kube-api-burst", 30, "Burst for each controller, when --kube-api-qps is given.")
	fs.BoolVar(&o.accounts, "use-service-account-credentials", false, "Let each controller write as its own ServiceAccount in kube-system. Stock RBAC needs this.")
	fs.StringSliceVar(&o.controllers, "controllers", []string{"*"}, "Controllers to run: * for all that are on by default, NAME to add one, -NAME to leave one out. See 'flyball controllers core'.")
	fs.Var(o.gates, "feature-gates", "Pairs such as Name=true or kube:Name=false. Gates of serving and logging, and those that switch a controller, are obeyed.")
	fs.DurationVar(&o.shutdownTimeout, "controller-shutdown-timeout", 10*time.Second, "How long to wait for the controllers to stop before exiting.")
	fs.StringVar(&o.version, "version", "false", "Print flyball's version and exit.")
	fs.Lookup("version").NoOptDefVal = "true"
}

func (o *options) addElectionFlags(fs *pflag.FlagSet) {
	pace := claim.IncumbentTiming
	o.election = baseconfig.LeaderElectionConfiguration{
		LeaderElect: true, ResourceLock: "leases", ResourceNamespace: metav1.NamespaceSystem, ResourceName: name,
		LeaseDuration: metav1.Duration{Duration: pace.Duration}, RenewDeadline: metav1.Duration{Duration: pace.Deadline}, RetryPeriod: metav1.Duration{Duration: pace.Period},
	}
	baseoptions.BindLeaderElectionFlags(&o.election, fs)
	fs.BoolVar(&o.migrate, "enable-leader-migration", false, "Run the controllers that --leader-migration-config lists under its Lease.")
	fs.StringVar(&o.migrationFile, "leader-migration-config", "", "File with a LeaderMigrationConfiguration. The default one lists only cloud controllers.")
}

// within has the flag's value refused unless it lies between the bounds.
func within[T cmp.Ordered](o *options, flag string, value *T, least, most T) {
	o.checks = append(o.checks, func() error {
		if *value >= least && *value <= most {
			return nil
		}
		return fmt.Errorf("--%s must be between %v and %v, not %v", flag, least, most, *value)
	})
}

// atLeast has the flag's value refused if it is less than the bound.
func atLeast[T cmp.Ordered](o *options, flag string, value *T, least T) {
	o.checks = append(o.checks, func() error {
		if *value >= least {
			return nil
		}
		return fmt.Errorf("--%s must be at least %v, not %v", flag, least, *value)
	})
}
