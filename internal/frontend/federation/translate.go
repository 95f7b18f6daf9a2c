package federation

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/frontend"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager"
)

// Translate returns what the command would run with these arguments.
func Translate(args []string, log *slog.Logger) (frontend.Translation, error) {
	var f federationFrontEnd
	f.add(pflag.NewFlagSet(Name, pflag.ContinueOnError))
	if err := frontend.Parse(f.flags, args); err != nil {
		return frontend.Translation{}, err
	}
	cfg, err := f.translate(log)
	return frontend.Translation{Config: cfg, Cluster: f.hub}, err
}

// process returns the process that the flags describe, but for its connection.
func (f *federationFrontEnd) process(log *slog.Logger) (manager.Process, error) {
	cfg, err := f.translate(log)
	if err != nil {
		return manager.Process{}, err
	}
	p, err := manager.NewProcess(cfg, federationSlice)
	if err != nil {
		return p, err
	}
	native := flags.Slice{SliceConfig: cfg.Slices[0], Federation: f.native}
	p.Log, p.InstallCRDs, p.Remedy = log, true, native.Remedy(federationSlice)
	return p, nil
}

// translate turns the flags into a Config, and warns of those that do not mean what they did.
func (f *federationFrontEnd) translate(log *slog.Logger) (*config.Config, error) {
	if f.settings.ProbePeriod.Duration <= 0 || f.settings.AutoscalerWindow.Duration <= 0 {
		return nil, errors.New("--cluster-monitor-period and --hpa-scale-forbidden-window must be positive")
	}
	if f.lock != "leases" && !slices.Contains(oldLocks, f.lock) {
		return nil, fmt.Errorf("--leader-elect-resource-lock must be leases, not %q", f.lock)
	}
	switches := parseSwitches(f.controllers)
	if len(switches.unknown) > 0 {
		log.Warn("--controllers has unknown keys, which are ignored", "keys", switches.unknown)
	}
	cfg := &config.Config{Slices: []config.SliceConfig{{Name: federationSlice, Controllers: []string{string(loop.Federation)}}}}
	s := &cfg.Federation
	*s = f.settings
	s.Kinds, s.Workers = switches.without(), map[string]int{}
	f.native.Override(s)
	s.Hub = cmp.Or(s.Hub, config.DedicatedHub)
	if err := switches.applyToDNS(&s.DNS); err != nil {
		return nil, err
	}
	f.flags.Visit(func(flag *pflag.Flag) {
		if reason, inert := inertFederationFlags[flag.Name]; inert {
			log.Warn("this flag has no effect", "flag", "--"+flag.Name, "reason", reason)
		}
		if resource, limits := workerFlags[flag.Name]; limits {
			s.Workers[resource], _ = f.flags.GetInt(flag.Name) // It was defined as one.
		}
	})
	if f.flags.Changed("federated-api-qps") || f.flags.Changed("federated-api-burst") {
		cfg.Client.QPS, cfg.Client.Burst = max(f.qps, 0), max(f.burst, 0)
	}
	if !f.elect {
		return cfg, nil
	}
	if err := f.election.Validate(); err != nil {
		return nil, fmt.Errorf("--leader-elect-*: %w", err)
	}
	if f.lock != "leases" {
		log.Warn("the lock is a Lease, which does not keep out a manager that holds an old one; stop that first", "lock", f.lock)
	}
	cfg.SetTiming(f.election)
	lock := claim.Incumbent{Namespace: s.HubOnlyNamespace, Name: federationLock, Timing: f.election}
	cfg.Slices[0].Incumbents = []config.Incumbent{config.NewIncumbent(lock, cfg.Slices[0].Controllers)}
	return cfg, nil
}
