// Package flags holds the flags that several of flyball's own commands share.
package flags

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/manager"
)

// Cluster say which cluster to reach, as kubectl's do.
type Cluster struct{ Kubeconfig, Context string }

func (f *Cluster) Add(fs *pflag.FlagSet) {
	fs.StringVar(&f.Kubeconfig, "kubeconfig", "", "kubeconfig file; by default $KUBECONFIG, ~/.kube/config, or the pod's own account")
	fs.StringVar(&f.Context, "context", "", "context of the kubeconfig to use")
}

func (f *Cluster) Loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.Context})
}

func (f *Cluster) Config() (*rest.Config, error) {
	config, err := wire.Renewing(func() (*rest.Config, error) { return f.Loader().ClientConfig() })
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig a file that names one, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return config, nil
}

// defaultSlice names the slice that flags alone describe.
const defaultSlice = "default"

// Slice choose a slice of a config file, or describe one. Flags that are given override the file.
type Slice struct {
	file string
	manager.SliceConfig
	unwanted   []string
	Federation Federation
}

func (f *Slice) Add(cmd *cobra.Command) {
	fs := cmd.Flags()
	fs.StringVar(&f.file, "config", "", "config file that names the slices")
	fs.StringVar(&f.Name, "slice", "", "a slice of --config or, with --controllers, any new name (default \""+defaultSlice+"\")")
	fs.StringSliceVar(&f.Controllers, "controllers", nil, "controllers by name, family (core, composition, federation) or *; -NAME leaves one out (default *)")
	fs.StringSliceVar(&f.Exclude, "exclude", nil, "resources to leave alone, such as secrets or widgets.example.com")
	fs.StringSliceVar(&f.BesideIncumbent, "beside-incumbent", nil, "controllers that are switched off in the program they replace, and so need not wait for its Lease")
	fs.StringSliceVar(&f.unwanted, "unwanted", nil, "controllers that the cluster is to do without; while any other is not run, the program that flyball replaces may take its Lease")
	fs.IntVar(&f.Shards, "shards", 0, "ranges into which each controller's namespaces are divided between the slice's replicas (default 1)")
	f.Federation.Add(fs, "shared")
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("controllers", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		var names []string
		for _, c := range new(manager.Config).Catalog() {
			names = append(names, c.Name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

// Config returns the configuration and the names of the slices chosen: one, or all of the file's if the flags name none.
func (f *Slice) Config() (*manager.Config, []string, error) {
	config := &manager.Config{TypeMeta: manager.FileType}
	if f.file != "" {
		var err error
		if config, err = manager.Load(f.file); err != nil {
			return nil, nil, fmt.Errorf("--config: %w", err)
		}
	}
	f.Federation.Override(&config.Federation)
	if f.unwanted != nil {
		config.Unwanted = f.unwanted
	}
	var names []string
	for _, s := range config.Slices {
		names = append(names, s.Name)
	}
	if f.Name != "" || f.Controllers != nil || len(names) == 0 {
		name := cmp.Or(f.Name, defaultSlice)
		if !slices.Contains(names, name) && (f.Controllers != nil || len(names) == 0) {
			config.Slices = append(config.Slices, manager.SliceConfig{Name: name, Controllers: []string{"*"}})
		}
		names = []string{name}
	}
	for i := range config.Slices {
		if s := &config.Slices[i]; slices.Contains(names, s.Name) {
			f.override(s)
		}
	}
	for _, name := range names {
		if _, err := config.Slice(name); err != nil {
			return nil, nil, err
		}
	}
	return config, names, nil
}

func (f *Slice) override(s *manager.SliceConfig) {
	if f.Controllers != nil {
		s.Controllers = f.Controllers
	}
	if f.Exclude != nil {
		s.Exclude = f.Exclude
	}
	if f.BesideIncumbent != nil {
		s.BesideIncumbent = f.BesideIncumbent
	}
	s.Shards = cmp.Or(f.Shards, s.Shards)
}

// One returns the configuration and the single slice chosen.
func (f *Slice) One() (*manager.Config, loop.Slice, error) {
	config, names, err := f.Config()
	if err != nil {
		return nil, loop.Slice{}, err
	}
	if len(names) > 1 {
		return nil, loop.Slice{}, fmt.Errorf("%s has the slices %s: choose one with --slice", f.file, strings.Join(names, ", "))
	}
	slice, err := config.Slice(names[0])
	return config, slice, err
}

// Remedy returns the command that grants the slice its role, quoted for a shell.
func (f *Slice) Remedy(slice string) string {
	words := []string{"flyball rbac"}
	for _, flag := range [][2]string{
		{"config", f.file}, {"slice", slice}, {"controllers", strings.Join(f.Controllers, ",")}, {"exclude", strings.Join(f.Exclude, ",")},
		{"federate", strings.Join(f.Federation.Kinds, ",")}, {"dns-provider", f.Federation.DNS.Provider},
		{"federation-name", f.Federation.DNS.Federation}, {"zone-name", f.Federation.DNS.ZoneName}, {"zone-id", f.Federation.DNS.ZoneID},
	} {
		if name, value := flag[0], flag[1]; strings.ContainsAny(value, "*?[]{}()<>|&;$`\\\"' \t") {
			words = append(words, "--"+name+"='"+strings.ReplaceAll(value, "'", `'\''`)+"'")
		} else if value != "" {
			words = append(words, "--"+name+"="+value)
		}
	}
	return fmt.Sprintf("as an administrator run `%s | kubectl apply -f -`, and run flyball as ServiceAccount %s/%s", strings.Join(words, " "), rbac.Namespace, rbac.Account(slice))
}

// Log shape the log.
type Log struct{ format, Level string }

func (f *Log) Add(fs *pflag.FlagSet) {
	fs.StringVar(&f.format, "log-format", "text", "text or json")
	fs.StringVar(&f.Level, "log-level", "info", "debug, info, warn or error")
}

// Logger also takes over the log of the Kubernetes libraries.
func (f *Log) Logger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.Level)); err != nil {
		return nil, fmt.Errorf("--log-level must be debug, info, warn or error, not %q", f.Level)
	}
	opts := &slog.HandlerOptions{Level: level}
	var log *slog.Logger
	switch f.format {
	case "text":
		log = slog.New(slog.NewTextHandler(out, opts))
	case "json":
		log = slog.New(slog.NewJSONHandler(out, opts))
	default:
		return nil, fmt.Errorf("--log-format must be text or json, not %q", f.format)
	}
	klog.SetSlogLogger(log)
	return log, nil
}

// Discover reaches the cluster and returns what it serves.
func (f *Cluster) Discover(ctx context.Context) (*wire.Conn, *discovery.Snapshot, error) {
	config, err := f.Config()
	if err != nil {
		return nil, nil, err
	}
	conn, err := wire.Dial(config)
	if err != nil {
		return nil, nil, err
	}
	tracker, err := discovery.New(conn)
	if err != nil {
		return nil, nil, err
	}
	served, err := tracker.Refresh(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot use the API server at %s: %w", config.Host, err)
	}
	return conn, served, nil
}
