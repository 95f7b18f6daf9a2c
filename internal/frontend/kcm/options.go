package kcm

import (
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/server/flagz"
	cliflag "k8s.io/component-base/cli/flag"
	baseconfig "k8s.io/component-base/config"
	baseoptions "k8s.io/component-base/config/options"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
)

// options hold the command line.
type options struct {
	sections cliflag.NamedFlagSets
	all      *pflag.FlagSet
	// inert holds, by flag, why it has no effect.
	inert map[string]string
	// checks refuse or replace what a flag's type lets through.
	checks   []func() error
	warnings []warning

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
	settings        config.Settings
	exclude         []string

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
	o.addOpenShiftFlags(o.sections.FlagSet("OpenShift"))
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
	fs.DurationVar(&o.shutdownTimeout, "controller-shutdown-timeout", 10*time.Second, "How long to wait for the controllers to stop before exiting; 0 means no limit.")
	fs.StringVar(&o.version, "version", "false", "Print flyball's version and exit.")
	fs.Lookup("version").NoOptDefVal = "true"
}

func (o *options) addElectionFlags(fs *pflag.FlagSet) {
	pace := claim.IncumbentTiming
	o.election = baseconfig.LeaderElectionConfiguration{
		LeaderElect: true, ResourceLock: "leases", ResourceNamespace: metav1.NamespaceSystem, ResourceName: config.CoreLease,
		LeaseDuration: metav1.Duration{Duration: pace.Duration}, RenewDeadline: metav1.Duration{Duration: pace.Deadline}, RetryPeriod: metav1.Duration{Duration: pace.Period},
	}
	baseoptions.BindLeaderElectionFlags(&o.election, fs)
	fs.BoolVar(&o.migrate, "enable-leader-migration", false, "Run the controllers that --leader-migration-config lists under its Lease.")
	fs.StringVar(&o.migrationFile, "leader-migration-config", "", "File with a LeaderMigrationConfiguration. The default one lists only cloud controllers.")
}

// shownFlags is the content of /flagz. Only --master can hold a secret, as the password in a URL.
func (o *options) shownFlags() flagz.Reader {
	if strings.Contains(o.master, "@") {
		o.all.Lookup("master").Annotations = map[string][]string{"classified": {"true"}}
	}
	return flagz.NamedFlagSetsReader{FlagSets: o.sections}
}

// warning is a line for the log, which may not be set up when the cause is found.
type warning struct {
	message string
	details []any
}

func (o *options) warn(message string, details ...any) {
	o.warnings = append(o.warnings, warning{message, details})
}

func (o *options) logWarnings(log *slog.Logger) {
	for _, w := range o.warnings {
		log.Warn(w.message, w.details...)
	}
}
