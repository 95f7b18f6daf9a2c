package cli

import (
	"cmp"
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

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/manager"
)

// clusterFlags say which cluster to reach, as kubectl's do.
type clusterFlags struct{ kubeconfig, context string }

func (f *clusterFlags) add(fs *pflag.FlagSet) {
	fs.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file; by default $KUBECONFIG, ~/.kube/config, or the pod's own account")
	fs.StringVar(&f.context, "context", "", "context of the kubeconfig to use")
}

func (f *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context})
}

func (f *clusterFlags) config() (*rest.Config, error) {
	config, err := f.loader().ClientConfig()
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

// sliceFlags choose a slice of a config file, or describe one. Flags that are given override the file.
type sliceFlags struct {
	file string
	manager.SliceConfig
	unwanted   []string
	federation federationFlags
}

func (f *sliceFlags) add(cmd *cobra.Command) {
	fs := cmd.Flags()
	fs.StringVar(&f.file, "config", "", "config file that names the slices")
	fs.StringVar(&f.Name, "slice", "", "a slice of --config or, with --controllers, any new name (default \""+defaultSlice+"\")")
	fs.StringSliceVar(&f.Controllers, "controllers", nil, "controllers by name, family (core, composition, federation) or *; -NAME leaves one out (default *)")
	fs.StringSliceVar(&f.Exclude, "exclude", nil, "resources to leave alone, such as secrets or widgets.example.com")
	fs.StringSliceVar(&f.BesideIncumbent, "beside-incumbent", nil, "controllers that are switched off in the program they replace, and so need not wait for its Lease")
	fs.StringSliceVar(&f.unwanted, "unwanted", nil, "controllers that the cluster is to do without; while any other is not run, the program that flyball replaces may take its Lease")
	fs.IntVar(&f.Shards, "shards", 0, "ranges into which each controller's namespaces are divided between the slice's replicas (default 1)")
	f.federation.add(fs, "shared")
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("controllers", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		var names []string
		for _, c := range new(manager.Config).Catalog() {
			names = append(names, c.Name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

// config returns the configuration and the names of the slices chosen: one, or all of the file's if the flags name none.
func (f *sliceFlags) config() (*manager.Config, []string, error) {
	config := &manager.Config{TypeMeta: manager.FileType}
	if f.file != "" {
		var err error
		if config, err = manager.Load(f.file); err != nil {
			return nil, nil, fmt.Errorf("--config: %w", err)
		}
	}
	f.federation.override(&config.Federation)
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

func (f *sliceFlags) override(s *manager.SliceConfig) {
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

// one returns the configuration and the single slice chosen.
func (f *sliceFlags) one() (*manager.Config, loop.Slice, error) {
	config, names, err := f.config()
	if err != nil {
		return nil, loop.Slice{}, err
	}
	if len(names) > 1 {
		return nil, loop.Slice{}, fmt.Errorf("%s has the slices %s: choose one with --slice", f.file, strings.Join(names, ", "))
	}
	slice, err := config.Slice(names[0])
	return config, slice, err
}

// remedy returns the command that grants the slice its role, quoted for a shell.
func (f *sliceFlags) remedy(slice string) string {
	words := []string{"flyball rbac"}
	for _, flag := range [][2]string{
		{"config", f.file}, {"slice", slice}, {"controllers", strings.Join(f.Controllers, ",")}, {"exclude", strings.Join(f.Exclude, ",")},
		{"federate", strings.Join(f.federation.Kinds, ",")}, {"dns-provider", f.federation.DNS.Provider},
		{"federation-name", f.federation.DNS.Federation}, {"zone-name", f.federation.DNS.ZoneName}, {"zone-id", f.federation.DNS.ZoneID},
	} {
		if name, value := flag[0], flag[1]; strings.ContainsAny(value, "*?[]{}()<>|&;$`\\\"' \t") {
			words = append(words, "--"+name+"='"+strings.ReplaceAll(value, "'", `'\''`)+"'")
		} else if value != "" {
			words = append(words, "--"+name+"="+value)
		}
	}
	return fmt.Sprintf("as an administrator run `%s | kubectl apply -f -`, and run flyball as ServiceAccount %s/%s", strings.Join(words, " "), rbac.Namespace, rbac.Account(slice))
}

// logFlags shape the log.
type logFlags struct{ format, level string }

func (f *logFlags) add(fs *pflag.FlagSet) {
	fs.StringVar(&f.format, "log-format", "text", "text or json")
	fs.StringVar(&f.level, "log-level", "info", "debug, info, warn or error")
}

// logger also takes over the log of the Kubernetes libraries.
func (f *logFlags) logger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.level)); err != nil {
		return nil, fmt.Errorf("--log-level must be debug, info, warn or error, not %q", f.level)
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
