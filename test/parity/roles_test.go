//go:build extended

package parity

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/test/testbed"
)

// gatedOff is the controllers that the real program does not start without a feature gate or a name in --controllers.
var gatedOff = []string{
	"podgroup-protection-controller", "resourcepoolstatusrequest-controller", "selinux-warning-controller", "storageversion-garbage-collector-controller",
}

// awaitEveryController waits until flyball runs, with nothing degraded, each other controller that the real program's help lists.
func (s *served) awaitEveryController(t *testing.T, but ...string) {
	help, err := testbed.KubeControllerManager.With("--help").Prepare(t, s.bed).Output()
	testbed.Must(t, err)
	listed := regexp.MustCompile(`All controllers: (.+)`).FindSubmatch(help)
	if listed == nil {
		t.Fatal("the real program's help lists no controllers")
	}
	wanted := slices.DeleteFunc(strings.Split(string(listed[1]), ", "), func(name string) bool { return slices.Contains(gatedOff, name) || slices.Contains(but, name) })
	testbed.Eventually(t, func() error {
		out, err := s.flyball("status", "-o", "json").Output()
		if err != nil {
			return err
		}
		var report status.Report
		testbed.Must(t, json.Unmarshal(out, &report))
		if idle := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
			return slices.ContainsFunc(report.Controllers, func(c status.Controller) bool { return c.Name == name && c.State == status.Active })
		}); len(idle) > 0 {
			return fmt.Errorf("not active under the stock roles: %q", idle)
		}
		return nil
	})
	t.Logf("%d controllers are active", len(wanted))
}

var refusal = regexp.MustCompile(`.*forbidden: User \S+ cannot .*`)

// assertNeverRefused fails the test if the log shows that a role lacked a right.
func assertNeverRefused(t *testing.T, p *testbed.Running) {
	if lines := refusal.FindAllString(p.Log(t), 5); lines != nil {
		t.Errorf("the stock roles do not cover:\n%s", strings.Join(lines, "\n"))
	}
}
