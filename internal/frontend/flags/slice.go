package flags

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/manager"
)

// defaultSlice names the slice that flags alone describe.
const defaultSlice = "default"

// Slice chooses a slice of a config file, or describes one. Flags that are given override the file.
type Slice struct {
	flags *pflag.FlagSet
	file  string
	config.SliceConfig
	unwanted   []string
	process    process
	Federation Federation
}

// Add defines the flags.
func (f *Slice) Add(cmd *cobra.Command) {
	fs := cmd.Flags()
	f.flags = fs
	fs.StringVar(&f.file, "config", "", "config file that names the slices")
	fs.StringVar(&f.Name, "slice", "", "a slice of --config or, with --controllers, any new name (default \""+defaultSlice+"\")")
	fs.StringSliceVar(&f.Controllers, "controllers", nil, "controllers by name, family (core, composition, federation) or *; -NAME leaves one out (default *)")
	fs.StringSliceVar(&f.Exclude, "exclude", nil, "resources to leave alone, such as secrets or widgets.example.com")
	fs.StringSliceVar(&f.BesideIncumbent, "beside-incumbent", nil, "controllers that are switched off in the program they replace, and so need not wait for its Lease")
	fs.StringSliceVar(&f.unwanted, "unwanted", nil, "controllers that the cluster is to do without; while any other is not run, the program that flyball replaces may take its Lease")
	fs.IntVar(&f.Shards, "shards", 0, "ranges into which each controller's namespaces are divided between the slice's replicas (default 1)")
	f.Federation.Add(fs, config.SharedHub)
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("controllers", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		var names []string
		for _, c := range manager.Catalog(new(config.Config)) {
			names = append(names, c.Name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

// AddProcess adds the flags that only a running process needs.
func (f *Slice) AddProcess(fs *pflag.FlagSet) { f.process.add(fs) }

// Config returns the configuration and the names of the slices chosen: one, or all of the file's if the flags name none.
func (f *Slice) Config() (*config.Config, []string, error) {
	if lease := f.process.lease; lease != 0 && lease < time.Second {
		return nil, nil, errors.New("--lease-duration must be at least 1s")
	}
	cfg := &config.Config{TypeMeta: config.FileType}
	var fileErr error
	if f.file != "" {
		var err error
		cfg, err = config.Read(f.file)
		if err != nil {
			return nil, nil, fmt.Errorf("--config: %w", err)
		}
		fileErr = manager.Validate(cfg)
	}
	names := f.choose(cfg)
	f.override(cfg, names)
	// A flag may mend the file, so the file is blamed only for an error that remains.
	err := manager.Validate(cfg)
	if err != nil && fileErr != nil && err.Error() == fileErr.Error() {
		return nil, nil, fmt.Errorf("--config: %s: %w", f.file, err)
	}
	if err != nil {
		return nil, nil, err
	}
	if _, err := manager.Slice(cfg, names[0]); err != nil {
		return nil, nil, err
	}
	return cfg, names, nil
}

// choose returns the names of the slices that the flags ask for, and adds the one that they describe.
func (f *Slice) choose(cfg *config.Config) []string {
	names := cfg.SliceNames()
	described := f.Controllers != nil || len(names) == 0
	if f.Name == "" && !described {
		return names
	}
	name := cmp.Or(f.Name, defaultSlice)
	if described && !slices.Contains(names, name) {
		cfg.Slices = append(cfg.Slices, config.SliceConfig{Name: name, Controllers: []string{"*"}})
	}
	return []string{name}
}

func (f *Slice) override(cfg *config.Config, names []string) {
	f.Federation.Override(&cfg.Federation)
	Override(f.flags, "unwanted", &cfg.Unwanted, f.unwanted)
	f.process.override(f.flags, cfg)
	for i := range cfg.Slices {
		if s := &cfg.Slices[i]; slices.Contains(names, s.Name) {
			Override(f.flags, "controllers", &s.Controllers, f.Controllers)
			Override(f.flags, "exclude", &s.Exclude, f.Exclude)
			Override(f.flags, "beside-incumbent", &s.BesideIncumbent, f.BesideIncumbent)
			Override(f.flags, "shards", &s.Shards, f.Shards)
		}
	}
}

// Override gives the setting the flag's value if the flag was given, even as false, zero or empty. fs may be nil.
func Override[T any](fs *pflag.FlagSet, flag string, setting *T, value T) {
	if given(fs, flag) {
		*setting = value
	}
}

func given(fs *pflag.FlagSet, flag string) bool { return fs != nil && fs.Changed(flag) }

// One returns the configuration and the single slice chosen.
func (f *Slice) One() (*config.Config, loop.Slice, error) {
	cfg, names, err := f.Config()
	if err != nil {
		return nil, loop.Slice{}, err
	}
	if len(names) > 1 {
		return nil, loop.Slice{}, fmt.Errorf("%s has the slices %s: choose one with --slice", f.file, strings.Join(names, ", "))
	}
	slice, err := manager.Slice(cfg, names[0])
	return cfg, slice, err
}

// Remedy returns the command that grants the slice its role, quoted for a shell.
func (f *Slice) Remedy(slice string) string {
	words := []string{"flyball rbac"}
	for _, flag := range [][2]string{
		{"config", f.file}, {"slice", slice}, {"controllers", strings.Join(f.Controllers, ",")}, {"exclude", strings.Join(f.Exclude, ",")},
		{"federate", strings.Join(f.Federation.Kinds, ",")}, {"gateway-listen", f.Federation.Gateway.Listen}, {"dns-provider", f.Federation.DNS.Provider},
		{"federation-name", f.Federation.DNS.Federation}, {"zone-name", f.Federation.DNS.ZoneName}, {"zone-id", f.Federation.DNS.ZoneID},
	} {
		name, value := flag[0], flag[1]
		if strings.ContainsAny(value, "*?[]{}()<>|&;$`\\\"' \t") {
			words = append(words, "--"+name+"='"+strings.ReplaceAll(value, "'", `'\''`)+"'")
		} else if value != "" || given(f.flags, name) {
			words = append(words, "--"+name+"="+value)
		}
	}
	return fmt.Sprintf("as an administrator run `%s | kubectl apply -f -`, and run flyball as ServiceAccount %s/%s", strings.Join(words, " "), rbac.Namespace, rbac.Account(slice))
}
