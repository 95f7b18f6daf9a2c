package manager

import (
	"net"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/workload/cronjob"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/federation/gateway"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/propagation"
	"github.com/flyball-io/flyball/internal/federation/unfederated"
)

func federationControllers(c *config.Config) []loop.Controller {
	s := c.Federation
	names := dns.Controller(s.DNS, s.DNS.Connect, net.DefaultResolver)
	p := s.Propagation()
	names.Workers = p.Workers[kinds.Services]
	return []loop.Controller{
		cluster.Controller(s.Probes()),
		propagation.Controller(p),
		names,
		gateway.Controller(s.Gateway),
		hubScheduler(),
		unfederated.Controller(unfederated.Settings{Federated: p.Resources, Dedicated: p.Dedicated, HubOnly: p.HubOnly}),
	}
}

// hubScheduler is the CronJob controller once more, for the federated CronJobs that the other leaves alone.
func hubScheduler() loop.Controller {
	core := cronjob.Controller
	return loop.Controller{
		Name: "federation-cronjob-controller", Family: loop.Federation, Partition: core.Partition,
		Summary: "Starts each run of a federated CronJob once, as a Job on the hub",
		Skip:    loop.Skip{Kind: core.Skip.Kind, If: func(obj, _ metav1.Object) bool { return !kinds.ScheduledOnHub(obj) }},
		Watches: core.Watches, Rights: core.Rights, Events: core.Events, Timers: core.Timers,
		New: cronjob.Runs{Mark: kinds.MarkRun, Stranded: kinds.Unplaced}.New,
	}
}

// leaveToMembers makes the controllers that declare Skip ignore the federated objects, which the members run.
func leaveToMembers(cfg *config.Config, catalog []loop.Controller) {
	s := cfg.Federation.Propagation()
	federated := func(obj, ns metav1.Object) bool {
		chosen := s.Dedicated || v1alpha1.Federated(obj) || v1alpha1.Implied(ns, obj)
		return chosen && !s.HubOnly(obj.GetNamespace())
	}
	for i := range catalog {
		c := &catalog[i]
		if c.Skip.Kind == nil || c.Family == loop.Federation {
			continue
		}
		c.Skip.If = federated
		if !s.Dedicated {
			c.Watches = append(slices.Clone(c.Watches), loop.Reads(kind.Namespace.Metadata()))
		}
	}
}
