package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/federation/gateway"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/propagation"
)

// The kinds of hub.
const (
	// SharedHub runs workloads of its own, and federates the objects that opt in.
	SharedHub = "shared"
	// DedicatedHub federates everything.
	DedicatedHub = "dedicated"
)

// Defaults that the front end shares with Federation v1.
const (
	DefaultHubOnlyNamespace = "federation-only"
	DefaultAutoscalerWindow = 2 * time.Minute
	DefaultFailoverAfter    = time.Minute
)

// FederationSettings tune the federation controllers.
type FederationSettings struct {
	// Hub is shared, the default, or dedicated: --hub.
	Hub string `json:"hub,omitempty"`
	// Kinds adds resources to those federated by default or, after "-", takes one away: --federate.
	Kinds []string `json:"kinds,omitempty"`
	// Required names resources, such as jobs.batch, that the hub must serve for the process to start.
	Required []string `json:"required,omitempty"`
	// HubOnlyNamespace is never federated: --federation-only-namespace, federation-only.
	HubOnlyNamespace string `json:"hubOnlyNamespace,omitempty"`
	// Adopt lets every copy take over a member's own object of the same name: --adopt.
	Adopt bool `json:"adopt,omitempty"`
	// ProbePeriod is the pause between probes of a member: --cluster-monitor-period, here 10s.
	ProbePeriod metav1.Duration `json:"probePeriod,omitzero"`
	// ProbeTimeout is how long a probe may take; 5s.
	ProbeTimeout metav1.Duration `json:"probeTimeout,omitzero"`
	// ProbeFailures is how many probes in a row must fail before a member is unready; 3.
	ProbeFailures int `json:"probeFailures,omitempty"`
	// FailoverAfter is how long a member is unready before its share starts elsewhere: --failover-after, 1m.
	FailoverAfter metav1.Duration `json:"failoverAfter,omitzero"`
	// UnschedulableAfter is how long a pod is unschedulable before it starts elsewhere; 1m.
	UnschedulableAfter metav1.Duration `json:"unschedulableAfter,omitzero"`
	// AutoscalerWindow is how long a member's limits stay after it scales or trades: --hpa-scale-forbidden-window, 2m.
	AutoscalerWindow metav1.Duration `json:"autoscalerWindow,omitzero"`
	// Workers limits, by resource, how many objects are synced at once: --concurrent-service-syncs and the like.
	Workers map[string]int `json:"workers,omitempty"`
	// DNS names federated Services, if it has a provider.
	DNS dns.Settings `json:"dns,omitzero"`
	// Gateway takes the connections of members' agents, if it has an address to listen on.
	Gateway gateway.Settings `json:"gateway,omitzero"`
}

func (s FederationSettings) validate() error {
	if s.Hub != "" && s.Hub != SharedHub && s.Hub != DedicatedHub {
		return fmt.Errorf("hub must be %s or %s, not %q", SharedHub, DedicatedHub, s.Hub)
	}
	if _, err := kinds.Choose(s.Kinds); err != nil {
		return fmt.Errorf("kinds: %w", err)
	}
	if problems := validation.IsDNS1123Label(cmp.Or(s.HubOnlyNamespace, DefaultHubOnlyNamespace)); len(problems) > 0 {
		return fmt.Errorf("hubOnlyNamespace: %s", strings.Join(problems, "; "))
	}
	shortest := min(s.ProbePeriod.Duration, s.ProbeTimeout.Duration, s.FailoverAfter.Duration, s.UnschedulableAfter.Duration, s.AutoscalerWindow.Duration)
	if shortest < 0 || s.ProbeFailures < 0 {
		return errors.New("durations and probeFailures must not be negative")
	}
	if err := s.DNS.Validate(); err != nil {
		return fmt.Errorf("dns: %w", err)
	}
	if err := s.Gateway.Validate(); err != nil {
		return fmt.Errorf("gateway: %w", err)
	}
	return nil
}

// Propagation returns the propagation controller's settings, with the defaults filled in.
func (s FederationSettings) Propagation() propagation.Settings {
	resources, _ := kinds.Choose(s.Kinds) // validate refuses bad kinds.
	workers := map[string]int{}
	for name, n := range s.Workers {
		workers[kinds.FullName(name)] = max(n, 0)
	}
	return propagation.Settings{
		Dedicated: s.Hub == DedicatedHub, HubOnlyNamespace: cmp.Or(s.HubOnlyNamespace, DefaultHubOnlyNamespace),
		Resources: resources, Adopt: s.Adopt, Workers: workers,
		FailoverAfter:      cmp.Or(s.FailoverAfter.Duration, DefaultFailoverAfter),
		UnschedulableAfter: cmp.Or(s.UnschedulableAfter.Duration, time.Minute),
		AutoscalerWindow:   cmp.Or(s.AutoscalerWindow.Duration, DefaultAutoscalerWindow),
	}
}

// Probes returns the settings of the members' health checks, with the defaults filled in.
func (s FederationSettings) Probes() cluster.Settings {
	return cluster.Settings{
		Period:    cmp.Or(s.ProbePeriod.Duration, 10*time.Second),
		Timeout:   cmp.Or(s.ProbeTimeout.Duration, 5*time.Second),
		Threshold: cmp.Or(s.ProbeFailures, 3),
	}
}
