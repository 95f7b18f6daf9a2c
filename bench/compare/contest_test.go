//go:build extended

// Package compare measures flyball against the programs that it replaces. It needs Linux and a quiet machine.
package compare

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/bench/results"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	rounds = flag.Int("rounds", 3, "runs of each contender")
	only   = flag.String("contenders", "flyball,tuned,defaults", "which to run")
	size   = flag.Float64("size", 1, "factor on the number of objects")
	record = flag.Bool("record", false, "keep the runs in bench/results/results.json")
)

func sized(n int) int { return max(1, int(float64(n)**size)) }

// ours is how flyball's user agent starts.
const ours = "flyball/"

// contender is a program, and how its requests' user agent starts.
type contender struct {
	name, agent string
	program     testbed.Program
	// profiles is the address at which flyball serves them.
	profiles string
}

// contest runs the work under each contender in turn, round after round, and reports.
func contest(t *testing.T, work string, contenders []contender, run func(*testing.T, contender) results.Figures) {
	runs := results.Runs{}
	for round := range *rounds {
		for _, c := range contenders {
			if !slices.Contains(strings.Split(*only, ","), c.name) {
				continue
			}
			t.Run(fmt.Sprint(c.name, "-", round+1), func(t *testing.T) {
				figures := run(t, c)
				for measure, value := range figures {
					figures[measure] = math.Round(value*1000) / 1000
				}
				t.Log(figures)
				runs[c.name] = append(runs[c.name], figures)
			})
		}
	}
	report(t, runs)
	if *record && !t.Failed() {
		path := testbed.Root("bench", "results", "results.json")
		file, err := results.Load(path)
		testbed.Must(t, err)
		if file[work] == nil {
			file[work] = results.Runs{}
		}
		maps.Copy(file[work], runs)
		testbed.Must(t, file.Save(path))
	}
}

func report(t *testing.T, runs results.Runs) {
	if len(runs[results.Flyball]) == 0 {
		return
	}
	for _, measure := range slices.Sorted(maps.Keys(runs[results.Flyball][0])) {
		ours, _ := runs.Spread(results.Flyball, measure)
		line := fmt.Sprintf("RESULT %s: flyball %v", measure, ours)
		for _, name := range []string{results.Tuned, results.Defaults} {
			if theirs, ok := runs.Spread(name, measure); ok {
				line += fmt.Sprintf("; %s %v, ratio %v", name, theirs, ours.Over(theirs))
			}
		}
		t.Log(line)
	}
}
