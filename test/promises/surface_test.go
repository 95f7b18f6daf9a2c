package promises

import (
	"encoding"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/cli"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

var update = flag.Bool("update", false, "bring surface.txt up to date, and rewrite the reference")

// TestSurface compares the public surface with surface.txt. A line leaves that file only once the changelog has its upgrade step.
func TestSurface(t *testing.T) {
	text, err := os.ReadFile("surface.txt")
	testbed.Must(t, err)
	recorded := sets.New(strings.Split(string(text), "\n")...).Delete("")
	present := sets.New(slices.Concat(commandLines(), sandboxLines(t), configLines(), controllerLines(), routeLines(), metricLines(), goLines(t))...)
	changelog, err := os.ReadFile(testbed.Root("CHANGELOG.md"))
	testbed.Must(t, err)
	steps := upgradeSteps(string(changelog))
	for _, line := range sets.List(recorded.Difference(present)) {
		if hasUpgradeStep(steps, line) {
			recorded.Delete(line)
		} else {
			t.Errorf("this is gone or changed, and no upgrade step in CHANGELOG.md names `%s`: %s", subject(line), line)
		}
	}
	testbed.Generated(t, "surface.txt", strings.Join(sets.List(recorded.Union(present)), "\n")+"\n", *update)
}

// commands returns the command and all below it.
func commands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, commands(sub)...)
	}
	return all
}

func commandLines() (lines []string) {
	for _, cmd := range commands(cli.Root()) {
		lines = append(lines, "command "+cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("flag %s --%s %s", cmd.CommandPath(), f.Name, f.Value.Type()))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("flag %s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		})
	}
	return lines
}

// sandboxLines asks the binary's shell completion, since the sandbox is a module of its own.
func sandboxLines(t *testing.T) (lines []string) {
	complete := func(args ...string) []string {
		out, err := testbed.Command(testbed.Root("bin", "flyball-sandbox"), append([]string{"__completeNoDesc"}, args...)...).Output()
		testbed.Must(t, err)
		return slices.DeleteFunc(strings.Fields(string(out)), func(word string) bool { return word[0] == ':' })
	}
	for _, name := range complete("") {
		lines = append(lines, "command flyball-sandbox "+name)
		for _, f := range complete(name, "--") {
			lines = append(lines, "flag flyball-sandbox "+name+" "+f)
		}
	}
	return lines
}

// key is a key of the config file.
type key struct {
	path, form string
	owner      reflect.Type
	field      string
}

func keys(prefix string, t reflect.Type) (all []key) {
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		k, value := key{path: prefix + name, owner: t, field: f.Name}, f.Type
		if len(f.Index) > 1 {
			k.owner = t.FieldByIndex(f.Index[:len(f.Index)-1]).Type
		}
		for value.Kind() == reflect.Pointer || value.Kind() == reflect.Slice || value.Kind() == reflect.Map {
			k.path += map[reflect.Kind]string{reflect.Slice: "[]", reflect.Map: ".*"}[value.Kind()]
			value = value.Elem()
		}
		switch k.form = value.Kind().String(); {
		case value == reflect.TypeFor[metav1.Duration]():
			k.form = "duration"
		case reflect.PointerTo(value).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
			k.form = "string"
		case value.Kind() == reflect.Struct:
			all = append(append(all, k), keys(k.path+".", value)...)
			continue
		}
		all = append(all, k)
	}
	return all
}

func configLines() (lines []string) {
	for _, k := range keys("", reflect.TypeFor[config.Config]()) {
		lines = append(lines, "config "+k.path+" "+k.form)
	}
	return lines
}

func controllerLines() (lines []string) {
	for _, c := range manager.Catalog(&config.Config{}) {
		lines = append(lines, fmt.Sprintf("controller %s in %s", c.Name, c.Family))
		for _, alias := range c.Aliases {
			lines = append(lines, fmt.Sprintf("controller %s as %s", c.Name, alias))
		}
	}
	return lines
}

// routeLines tries each known route, since a ServeMux cannot list its own.
func routeLines() (lines []string) {
	mux := manager.Routes(nil, true)
	for _, path := range []string{"/healthz", "/livez", "/readyz", "/metrics", "/debug/pprof/"} {
		if _, pattern := mux.Handler(httptest.NewRequest(http.MethodGet, path, nil)); pattern != "" {
			lines = append(lines, "route GET "+path)
		}
	}
	return lines
}

type metric struct{ name, help, labels string }

// ownMetrics leaves out those of the Go runtime and the process.
func ownMetrics() (all []metric) {
	described := make(chan *prometheus.Desc)
	go func() {
		metrics.Registry.Describe(described)
		close(described)
	}()
	parts := regexp.MustCompile(`fqName: "(.*?)", help: "(.*?)", .*variableLabels: \{(.*?)\}`)
	for desc := range described {
		if p := parts.FindStringSubmatch(desc.String()); !strings.HasPrefix(p[1], "go_") && !strings.HasPrefix(p[1], "process_") {
			all = append(all, metric{p[1], p[2], p[3]})
		}
	}
	slices.SortFunc(all, func(a, b metric) int { return strings.Compare(a.name, b.name) })
	return all
}

func metricLines() (lines []string) {
	for _, m := range ownMetrics() {
		lines = append(lines, "metric "+m.name+"{"+m.labels+"}")
	}
	return lines
}
