//go:build extended

package real

import (
	"flag"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/conformance"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	focus = flag.String("focus", "", "run only the specs that match this regular expression")
	width = flag.String("width", "10", "how many specs run at once on a cluster")
)

// TestSpecs runs every [Conformance] spec under each program, but for those that cannot-run.txt lists.
func TestSpecs(t *testing.T) {
	wanted, err := regexp.Compile(*focus)
	testbed.Must(t, err)
	excused, err := conformance.ReadList("cannot-run.txt")
	testbed.Must(t, err)
	skipped := slices.Concat(slices.Collect(maps.Values(excused))...)

	var incumbent, flyball outcome
	t.Run("under", func(t *testing.T) {
		t.Run("kube-controller-manager", func(t *testing.T) {
			t.Parallel()
			incumbent = start(t, "--no-hello").runSpecs(t, wanted, skipped)
		})
		t.Run("flyball", func(t *testing.T) {
			t.Parallel()
			flyball = start(t, "--no-hello", withFlyball).runSpecs(t, wanted, skipped)
		})
	})

	for _, name := range flyball.specs {
		failure, failed := flyball.failures[name]
		if _, bothFailed := incumbent.failures[name]; failed && !bothFailed {
			t.Errorf("only flyball fails %s: %s", name, failure)
		}
	}
	// These are about controllers and cannot run on simulated nodes, so a failure under both programs is no excuse.
	listed, err := conformance.ReadList(testbed.Root("test", "conformance", "specs.txt"))
	testbed.Must(t, err)
	delete(listed, "run")
	for _, name := range slices.Concat(slices.Collect(maps.Values(listed))...) {
		_, failed := flyball.failures[name]
		if wanted.MatchString(name) && (failed || !slices.Contains(flyball.specs, name)) {
			t.Errorf("flyball has not passed %s", name)
		}
	}
}

// outcome is how the specs went under one program.
type outcome struct {
	specs []string
	// failures has the messages of those that failed twice.
	failures map[string]string
}

// runSpecs gives a spec that fails a second try, since some have deadlines that a busy machine misses. Both failures are logged.
func (c *cluster) runSpecs(t *testing.T, wanted *regexp.Regexp, skipped []string) outcome {
	var all, specs []string
	for _, report := range c.ginkgo(t, "--dry-run", `--focus=\[Conformance\]`) {
		all = append(all, report.Name())
		if wanted.MatchString(report.Name()) && !slices.Contains(skipped, report.Name()) {
			specs = append(specs, report.Name())
		}
	}
	for _, name := range skipped {
		if !slices.Contains(all, name) {
			t.Errorf("cannot-run.txt lists what is no spec: %s", name)
		}
	}
	if len(specs) == 0 {
		t.Fatalf("no spec matches %q", wanted)
	}
	first := c.try(t, specs, *width)
	second := c.try(t, slices.Collect(maps.Keys(first)), "2")
	t.Logf("%d of %d specs pass, %d of them at the second try; %d of all %d cannot run here",
		len(specs)-len(second), len(specs), len(first)-len(second), len(skipped), len(all))
	return outcome{specs: specs, failures: second}
}

// try runs the specs, and returns why each that did not pass did not.
func (c *cluster) try(t *testing.T, specs []string, width string) map[string]string {
	failures := map[string]string{}
	if len(specs) == 0 {
		return failures
	}
	flags := []string{"--procs=" + width}
	for _, name := range specs {
		failures[name] = "it skipped itself, or was never reached"
		flags = append(flags, "--focus="+regexp.QuoteMeta(name)+"$")
	}
	for _, report := range c.ginkgo(t, flags...) {
		failures[report.Name()] = report.Failure.Message
		if report.State == "passed" {
			delete(failures, report.Name())
		}
	}
	for name, message := range failures {
		t.Logf("failed: %s: %.600s", name, strings.TrimSpace(message))
	}
	return failures
}

// ginkgo runs the specs in the control plane node, since some connect to pods and nodes.
func (c *cluster) ginkgo(t *testing.T, flags ...string) []conformance.Report {
	t.Helper()
	c.on(t, "node-1", "rm", "-f", "/tmp/report.json")
	out, failure := c.command(slices.Concat(
		[]string{"exec", "node-1", "--", "ginkgo", "--no-color", "--silence-skips", "--timeout=90m", "--output-dir=/tmp", "--json-report=report.json"},
		flags,
		[]string{"/opt/tools/e2e.test", "--", "--kubeconfig=/etc/kubernetes/admin.conf", "--kubectl-path=/opt/tools/kubectl", "--num-nodes=2", "--dump-logs-on-failure=false"},
	)...).CombinedOutput()
	reports, err := conformance.ReadReports(c.file("node-1", "/tmp/report.json"))
	if err != nil {
		t.Fatalf("the specs wrote no report: %v, %v\n%s", failure, err, out[max(0, len(out)-8000):])
	}
	return reports
}
