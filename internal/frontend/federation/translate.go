package federation

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/frontend"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager"
)

// Translate returns what the command would run with these arguments.
func Translate(args []string) (manager.Process, error) {
	var f federationFrontEnd
	f.add(pflag.NewFlagSet(Name, pflag.ContinueOnError))
	if err := config.ParseFlags(f.flags, args); err != nil {
		return manager.Process{}, err
	}
	return f.process()
}

// process returns the process that the flags describe.
func (f *federationFrontEnd) process() (manager.Process, error) {
	cfg, err := f.translate()
	if err != nil {
		return manager.Process{}, err
	}
	p, err := manager.NewProcess(cfg, federationSlice)
	native := flags.Slice{SliceConfig: cfg.Slices[0], Federation: f.native}
	p.Remedy = native.Remedy(federationSlice)
	p.Warnings = f.warnings
	return p, err
}

func (f *federationFrontEnd) warn(message string, details ...any) {
	f.warnings = append(f.warnings, manager.Warning{Message: message, Details: details})
}

// translate turns the flags into a Config, and warns of those that do not mean what they did.
func (f *federationFrontEnd) translate() (*config.Config, error) {
	settings, err := f.federationSettings()
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(f.address.String(), strconv.Itoa(int(f.port)))
	cfg := &config.Config{
		Slices:   []config.SliceConfig{{Name: federationSlice, Controllers: []string{string(loop.Federation)}}},
		Cluster:  f.hub,
		Serve:    config.ServeSettings{Address: &address, Profiling: f.profiling, LoopbackProfiling: !f.flags.Changed("profiling"), ContentionProfiling: f.contention},
		Log:      f.log,
		Settings: config.Settings{Federation: settings},
	}
	if f.verbosity >= 4 {
		cfg.Log.Level = "debug"
	}
	if f.flags.Changed("federated-api-qps") || f.flags.Changed("federated-api-burst") {
		cfg.Client = config.ClientSettings{QPS: max(f.qps, 0), Burst: max(f.burst, 0)}
	}
	f.flags.Visit(func(flag *pflag.Flag) {
		if reason, inert := inertFederationFlags[flag.Name]; inert {
			f.warn("this flag has no effect", "flag", "--"+flag.Name, "reason", reason)
		}
	})
	return cfg, f.addElection(cfg)
}

func (f *federationFrontEnd) federationSettings() (config.FederationSettings, error) {
	s := f.settings
	if s.ProbePeriod.Duration <= 0 || s.AutoscalerWindow.Duration <= 0 {
		return s, errors.New("--cluster-monitor-period and --hpa-scale-forbidden-window must be positive")
	}
	switches := parseSwitches(f.controllers)
	if len(switches.unknown) > 0 {
		f.warn("--controllers has unknown keys, which are ignored", "keys", switches.unknown)
	}
	f.native.Override(&s)
	s.Hub = cmp.Or(s.Hub, config.DedicatedHub)
	// The terms of --federate come last, so that they outrank --controllers. A term that both have is kept once.
	switchedOff := slices.DeleteFunc(switches.without(), func(term string) bool { return slices.Contains(s.Kinds, term) })
	s.Kinds = append(switchedOff, s.Kinds...)
	s.Required = switches.demanded()
	s.Workers = map[string]int{}
	for flag, resource := range workerFlags {
		if f.flags.Changed(flag) {
			s.Workers[resource], _ = f.flags.GetInt(flag) // It was defined as an int.
		}
	}
	err := switches.applyToDNS(&s.DNS)
	return s, err
}

// addElection makes Federation v1's lock the incumbent's Lease, and gives the process's own Lease the same pace.
func (f *federationFrontEnd) addElection(cfg *config.Config) error {
	if f.lock != "leases" && !slices.Contains(oldLocks, f.lock) {
		return fmt.Errorf("--leader-elect-resource-lock must be leases, not %q", f.lock)
	}
	if !f.elect {
		return nil
	}
	if err := frontend.CheckElection("--leader-elect", f.election); err != nil {
		return err
	}
	if f.lock != "leases" {
		f.warn("the lock is a Lease, which does not keep out a manager that holds an old one; stop that first", "lock", f.lock)
	}
	cfg.SetTiming(f.election)
	slice := &cfg.Slices[0]
	lock := config.NewIncumbent(claim.Incumbent{Namespace: cfg.Federation.HubOnlyNamespace, Name: federationLock, Timing: f.election}, slice.Controllers)
	lock.CreateNamespace = true
	slice.Incumbents = []config.Incumbent{lock}
	return nil
}
