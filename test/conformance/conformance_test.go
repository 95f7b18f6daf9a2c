//go:build extended

package conformance

import (
	"flag"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/flyball-io/flyball/test/testbed"
)

var (
	upstream = flag.Bool("real", false, "run kube-controller-manager in place of flyball")
	focus    = flag.String("focus", "", "run only the specs that match this regular expression")
)

// areas matches the source files whose every [Conformance] spec must be in specs.txt.
var areas = regexp.MustCompile(`/e2e/(` + strings.Join([]string{
	`apimachinery/(garbage_collector|namespace|resource_quota|storage_version_migration|validatingadmissionpolicy)`,
	`apps/.*`,
	`auth/(certificates|podcertificaterequest|service_accounts)`,
	`dra/.*`,
	`network/(endpoint|service).*`,
	`node/(node_lifecycle|taints)`,
	`storage/(persistent_volumes|storageclass|volume_attachment|volumeattributesclass)`,
}, "|") + `)\.go$`)

// timeout bounds one spec. The longest watch for five minutes that nothing happens.
const timeout = 8 * time.Minute

// ginkgo runs the specs' binary, and returns the reports on the specs that it did not skip, and its output.
func ginkgo(t *testing.T, args ...string) ([]Report, string) {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, "report.json")
	cmd := testbed.Command(testbed.Root("bin", "tools", "e2e.test"), append(args, "--ginkgo.no-color", "--ginkgo.silence-skips", "--ginkgo.json-report="+file)...)
	cmd.Dir = dir
	out, failure := cmd.CombinedOutput()
	reports, err := ReadReports(file)
	if err != nil {
		t.Fatalf("the specs (`make conformance` builds them) wrote no report: %v\n%s", failure, out)
	}
	return reports, string(out)
}

func listed(t *testing.T) map[string][]string {
	specs, err := ReadList("specs.txt")
	testbed.Must(t, err)
	return specs
}

func TestEverySpecIsListed(t *testing.T) {
	unmatched := map[string]bool{}
	for _, names := range listed(t) {
		for _, name := range names {
			unmatched[name] = true
		}
	}
	reports, _ := ginkgo(t, "--ginkgo.dry-run")
	for _, r := range reports {
		if !unmatched[r.Name()] && strings.Contains(r.Name(), "[Conformance]") && areas.MatchString(r.LeafNodeLocation.FileName) {
			t.Errorf("specs.txt lacks: %s", r.Name())
		}
		delete(unmatched, r.Name())
	}
	for name := range unmatched {
		t.Errorf("specs.txt lists what is no spec: %s", name)
	}
}

func TestConformance(t *testing.T) {
	wanted, err := regexp.Compile(*focus)
	testbed.Must(t, err)
	// Specs that need a cluster to themselves take turns on a second one.
	lanes := map[string][]string{}
	for _, name := range listed(t)["run"] {
		lane := "parallel"
		// The latency spec floods the Service allocator, so that others' Services time out on a small machine.
		if strings.Contains(name, "[Serial]") || strings.Contains(name, "latency") {
			lane = "serial"
		}
		if wanted.MatchString(name) {
			lanes[lane] = append(lanes[lane], name)
		}
	}
	if len(lanes) == 0 {
		t.Fatalf("no spec matches %q", *focus)
	}
	for lane, names := range lanes {
		t.Run(lane, func(t *testing.T) {
			t.Parallel()
			subject := testbed.Flyball
			if *upstream {
				subject = testbed.KubeControllerManager
			}
			bed := testbed.Private(t)
			// Specs that need a volume take it from the default class, and skip themselves without one.
			bed.Kubectl(t, "annotate", "storageclass/sandbox", "storageclass.kubernetes.io/is-default-class=true")
			subject.With(testbed.LongLease...).Start(t, bed).AwaitWork(t, bed)
			for _, name := range names {
				t.Run(name, func(t *testing.T) {
					if lane == "parallel" {
						t.Parallel()
					}
					runSpec(t, bed, name)
				})
			}
		})
	}
}

func runSpec(t *testing.T, bed *testbed.Bed, name string) {
	reports, out := ginkgo(t,
		"--kubeconfig="+bed.Kubeconfig,
		// Simulated nodes serve no logs, and nothing may be sent to their addresses.
		"--dump-logs-on-failure=false", "--kubectl-path=false",
		"--ginkgo.focus="+regexp.QuoteMeta(name)+"$",
		"--ginkgo.timeout="+timeout.String())
	if len(reports) != 1 || reports[0].State != "passed" {
		t.Errorf("want one spec that passed, have %+v\n%s", reports, out[max(0, len(out)-8000):])
	}
}
