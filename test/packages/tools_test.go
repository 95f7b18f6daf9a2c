//go:build extended

package packages

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

var flyball = testbed.Root("bin", "flyball")

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return string(out)
}

func TestAlertsFire(t *testing.T) {
	output(t, testbed.Command(os.Getenv("PROMTOOL"), "test", "rules", "alerts.yaml"))
	rules := "groups:\n- name: all\n  rules:\n"
	for query := range queries(t) {
		rules += fmt.Sprintf("  - {record: query, expr: %q}\n", query)
	}
	output(t, testbed.Command(os.Getenv("PROMTOOL"), "check", "rules", save(t, rules)))
}
