package system

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

// step is a command of the README's tour, and what it prints. In that, "…" stands for any part of a line.
type step struct{ command, output string }

func tour(t *testing.T) (steps []step) {
	readme, err := os.ReadFile(testbed.Root("README.md"))
	testbed.Must(t, err)
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		for line := range strings.Lines(block[1]) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				steps = append(steps, step{command: command})
			} else {
				steps[len(steps)-1].output += line
			}
		}
	}
	if len(steps) == 0 {
		t.Fatal("the README has no tour")
	}
	return steps
}

// TestTour runs what `make run` does, and then the tour. A command that only looks is repeated, as a reader would.
func TestTour(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	for _, name := range []string{"bin", "examples"} {
		testbed.Must(t, os.Symlink(testbed.Root(name), filepath.Join(home, name)))
	}
	recipe, err := testbed.Command("make", "--no-print-directory", "-C", testbed.Root(), "--dry-run", "--old-file=build", "run").Output()
	testbed.Must(t, err)
	prelude := fmt.Sprintf("cd %q\n", home)
	testbed.Background(t, testbed.Command("bash", "-c", prelude+"exec "+string(recipe))).AwaitLog(t, "The sandbox is ready")

	for _, s := range tour(t) {
		if strings.HasPrefix(s.command, "export ") || strings.HasPrefix(s.command, "function ") {
			prelude += s.command
			continue
		}
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(s.output)), "…", ".*") + "$")
		try := func() error {
			if out, _ := testbed.Command("bash", "-c", prelude+s.command).CombinedOutput(); !want.MatchString(strings.TrimSpace(string(out))) {
				return fmt.Errorf("$ %s%s\nThe README has:\n%s", s.command, out, s.output)
			}
			return nil
		}
		if regexp.MustCompile(`\b(get|dns|why)\b`).MatchString(s.command) {
			testbed.Eventually(t, try)
		} else {
			testbed.Must(t, try())
		}
	}
}
