package manager

import (
	"os"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestTheManualSaysWhatIfEachControllerRanTwice(t *testing.T) {
	page, err := os.ReadFile("../../docs/slicing.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Controller | If it ran twice | Prevented by |")
	guards := map[string]string{}
	for row := range strings.Lines(table) {
		if cells := strings.Split(row, " | "); len(cells) == 3 {
			for name := range strings.SplitSeq(cells[0], ",") {
				guards[strings.Trim(name, "| `")] = cells[2]
			}
		}
	}
	for _, c := range Catalog(new(config.Config)) {
		want := "A claim per range"
		if c.Partition == loop.Singleton {
			want = "One claim"
		}
		if !strings.HasPrefix(guards[c.Name], want) {
			t.Errorf("docs/slicing.md needs a row for %s whose last cell begins %q", c.Name, want)
		}
		delete(guards, c.Name)
	}
	for name := range guards {
		t.Errorf("docs/slicing.md has a row for %s, which is not in the catalog", name)
	}
}
