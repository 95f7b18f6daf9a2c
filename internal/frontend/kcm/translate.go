package kcm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/kit"
)

// translate returns the process that the flags describe.
func (o *options) translate() (p manager.Process, err error) {
	if p.Options, err = o.engineOptions(); err != nil {
		return p, err
	}
	load := func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags(o.master, o.kubeconfig) }
	if p.REST, err = wire.Renewing(load); err != nil {
		return p, fmt.Errorf("--kubeconfig: %w", err)
	}
	p.REST.ContentType, p.REST.UserAgent = o.contentType, "flyball/"+version.String()
	p.Remedy = "run as system:kube-controller-manager with --use-service-account-credentials, or grant what `flyball rbac --controllers=core` prints"
	if o.accounts {
		builder, err := kit.AccountEach(p.REST, metav1.NamespaceSystem)
		if err != nil {
			return p, fmt.Errorf("--kubeconfig: %w", err)
		}
		p.Account = func(name string) (*rest.Config, error) { return builder(name), nil }
	}
	return p, nil
}

// rateFactors are by how much upstream multiplies --kube-api-qps for the controllers that make many requests an object.
var rateFactors = map[string]int{collector: 2, "namespace-controller": 20}

// engineOptions is all of the translation that needs no cluster.
func (o *options) engineOptions() (opts loop.Options, err error) {
	for _, check := range o.checks {
		if err := check(); err != nil {
			return opts, err
		}
	}
	if o.contentType != runtime.ContentTypeProtobuf && o.contentType != runtime.ContentTypeJSON {
		replace(o, "kube-api-content-type", &o.contentType, runtime.ContentTypeJSON)
	}
	migration, err := o.migration()
	if err != nil {
		return opts, fmt.Errorf("--leader-migration-config: %w", err)
	}
	running, err := o.choose(migration)
	if err != nil {
		return opts, fmt.Errorf("--controllers: %w", err)
	}
	// Upstream judges the ranges only if their controller runs.
	o.settings.Nodes.AllocateCIDRs = slices.Contains(running, rangeAllocator)
	if err := o.fitIdentity(running); err != nil {
		return opts, err
	}
	opts.Slice = loop.Slice{Name: name}
	if len(running) > 0 {
		config := manager.Config{Slices: []manager.SliceConfig{{Name: name, Controllers: running, Exclude: o.exclude}}, Settings: o.settings}
		if opts.Slice, err = config.Slice(name); err != nil {
			return opts, err
		}
	}
	for i := range opts.Controllers {
		c := &opts.Controllers[i]
		c.RateFactor = rateFactors[c.Name]
		if at := slices.IndexFunc(workerFlags, func(f workerFlag) bool { return f.controller == c.Name && o.all.Changed(f.name) }); at >= 0 {
			c.Workers = int(*o.workers[workerFlags[at].name])
		}
	}
	if o.all.Changed("kube-api-qps") {
		opts.QPS, opts.Burst = o.qps, int(o.burst)
	}
	return opts, o.elect(&opts, migration)
}

// elect makes the Lease of the leader election flags the incumbent's, and gives the process's own the same pace.
func (o *options) elect(opts *loop.Options, m migration) error {
	e := o.election
	opts.Incumbents, opts.Timing = map[string]claim.Incumbent{}, claim.IncumbentTiming
	opts.Duties = nil // The real program would run just what these flags choose.
	if !e.LeaderElect {
		return nil
	}
	opts.Timing = claim.Timing{Duration: e.LeaseDuration.Duration, Deadline: e.RenewDeadline.Duration, Period: e.RetryPeriod.Duration}
	switch err := opts.Timing.Validate(); {
	case err != nil:
		return fmt.Errorf("--leader-elect-retry-period, --leader-elect-renew-deadline and --leader-elect-lease-duration: %w", err)
	case opts.Timing.Duration < time.Second:
		return errors.New("--leader-elect-lease-duration must be at least 1s")
	case e.ResourceLock != "leases":
		return fmt.Errorf("--leader-elect-resource-lock must be leases, not %q", e.ResourceLock)
	case len(validation.IsDNS1123Subdomain(e.ResourceName)) > 0:
		return fmt.Errorf("--leader-elect-resource-name: %q cannot name a Lease", e.ResourceName)
	case len(validation.IsDNS1123Label(e.ResourceNamespace)) > 0:
		return fmt.Errorf("--leader-elect-resource-namespace: %q cannot name a namespace", e.ResourceNamespace)
	}
	// That is the one namespace in which the identity is known to have rights to Leases.
	opts.LeaseNamespace = e.ResourceNamespace
	for _, c := range opts.Controllers {
		lease := claim.Incumbent{Namespace: e.ResourceNamespace, Name: e.ResourceName, Timing: opts.Timing}
		if listed, _ := m.lists(c.Name); listed {
			lease.Name = m.LeaderName
		}
		opts.Incumbents[c.Name] = lease
	}
	return nil
}
