//go:build extended

// Package faults disturbs real flyball processes on real API servers, and has package checker judge the
// audit logs. docs/reliability.md describes the method.
package faults

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flyball-io/flyball/test/faults/checker"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	subject   = flag.String("flyball", testbed.Root("bin", "flyball"), "the binary to disturb")
	mutants   = flag.String("mutants", testbed.Root("bin", "flyball-mutants"), "a binary built with -tags mutants")
	firstSeed = flag.Uint64("from", 0, "the first seed")
	wanted    = flag.Int("runs", 1000, "go on through the seeds, a cycle of all faults at a time, until so many runs have been hit")
	seedList  = flag.String("seeds", "", "play only these seeds, with commas between")
	width     = flag.Int("width", 40, "runs in a round")
)

// playTime is how long a round's runs may take. It is long because machines are busy.
const playTime = 4 * time.Minute

func TestFaults(t *testing.T) {
	b := build{path: *subject}
	g := newRig(t, b)
	reference, report := g.undisturbed(t, b), newReport()
	play := func(seed uint64) {
		if seed >= undisturbedSeed || *width < 1 || *width > 1000 {
			t.Fatalf("a seed must be under %d, and -width from 1 to 1000", undisturbedSeed)
		}
		p := planFor(seed, *width)
		if !t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { report.add(g.disturbed(t, b, p, reference)) }) {
			t.Errorf("seed %d (%s) failed. Replay it with: make faults ARGS='-run TestFaults -seeds %[1]d -width %[3]d'", seed, p.name, *width)
		}
	}
	for text := range strings.FieldsFuncSeq(*seedList, func(r rune) bool { return r == ',' }) {
		seed, err := strconv.ParseUint(text, 10, 64)
		testbed.Must(t, err)
		play(seed)
	}
	for next := *firstSeed; *seedList == "" && report.total().hit < *wanted && !t.Failed(); {
		for range cycle {
			play(next)
			next++
		}
	}
	t.Log("\n" + report.String())
	for name, count := range report.byFault {
		// A few small rounds may miss by chance, but not all of them.
		if count.hit == 0 && (*seedList == "" || report.total().hit == 0) {
			t.Errorf("the fault %q hit no run", name)
		}
	}
}

// undisturbed plays each scenario twice with no fault, and returns the end state of each.
func (g *rig) undisturbed(t *testing.T, b build) map[*scenario]checker.EndState {
	reference := map[*scenario]checker.EndState{}
	if !t.Run("undisturbed", func(t *testing.T) {
		p := plan{fault: &fault{}, seed: undisturbedSeed}
		for i := range 2 * len(scenarios) {
			p.draws = append(p.draws, draw{scenario: &scenarios[i/2]})
		}
		rd := g.newRound(t, b, p)
		rd.fail(rd.play(playTime), nil)
		rd.fail(nil, rd.settle(nil, 2*quiet))
		states := rd.log.EndStates()
		for _, r := range rd.listed {
			if reference[r.scenario] = states[r.name]; len(states[r.name]) == 0 {
				t.Errorf("%s left nothing to compare", r)
			}
			t.Logf("%s: %d writes, %d facts in the end state", r.scenario.name, r.now().writes, len(states[r.name]))
		}
		rd.fail(nil, rd.log.Ending(rd.wanted(reference), quiet))
		rd.finish()
	}) {
		t.FailNow()
	}
	return reference
}

func (g *rig) disturbed(t *testing.T, b build, p plan, reference map[*scenario]checker.EndState) *round {
	rd := g.newRound(t, b, p)
	if rd.fail(rd.play(playTime), nil); !t.Failed() {
		rd.fail(nil, rd.settle(rd.wanted(reference), quiet))
	}
	rd.finish()
	t.Logf("%s: %d of %d runs hit, %d requests judged", p.name, len(rd.hits()), len(rd.listed), rd.log.Requests())
	return rd
}

func (rd *round) wanted(reference map[*scenario]checker.EndState) map[string]checker.EndState {
	want := map[string]checker.EndState{}
	for _, r := range rd.listed {
		want[r.name] = reference[r.scenario]
	}
	return want
}

// finish clears the runs away, and judges all that the round did.
func (rd *round) finish() {
	rd.fail(rd.together(testbed.Patience, (*run).tearDown), rd.readAudit().Safety())
}

func (rd *round) fail(stuck []string, violations []checker.Violation) {
	for _, v := range violations {
		stuck = append(stuck, rd.describe(v))
	}
	const shown = 10
	if len(stuck) > 0 {
		rd.t.Errorf("%d violations:\n%s", len(stuck), strings.Join(stuck[:min(len(stuck), shown)], "\n"))
	}
}

func (rd *round) hits() []*run {
	return slices.DeleteFunc(slices.Clone(rd.listed), func(r *run) bool { return !r.now().hit })
}

// TestMutants plays the same rounds with one of the engine's guards off. The checker must object.
func TestMutants(t *testing.T) {
	g := newRig(t, build{path: *mutants})
	for _, m := range []struct{ guard, fault, rule string }{
		{"fencing", "freeze", checker.OneWriter},
		{"read-your-writes", "lagging watch", checker.NoSurplus},
		{"create-once", "lost answer", checker.NoSurplus},
	} {
		t.Run(m.guard, func(t *testing.T) {
			seed := slices.IndexFunc(cycle, func(f *fault) bool { return f.name == m.fault })
			rd := g.newRound(t, build{*mutants, []string{"FLYBALL_MUTANT=" + m.guard}}, planFor(uint64(seed), *width))
			stuck := rd.play(time.Minute)
			runs, first := map[string]map[string]bool{}, map[string]string{}
			for _, v := range slices.Backward(rd.readAudit().Safety()) {
				if runs[v.Rule] == nil {
					runs[v.Rule] = map[string]bool{}
				}
				runs[v.Rule][v.Run], first[v.Rule] = true, rd.describe(v)
			}
			t.Logf("seed %d (%s): %d of %d runs stuck", seed, m.fault, len(stuck), len(rd.listed))
			for _, rule := range slices.Sorted(maps.Keys(runs)) {
				t.Logf("%q is broken in %d runs, first by %s", rule, len(runs[rule]), first[rule])
			}
			if runs[m.rule] == nil {
				t.Errorf("the checker found no breach of %q", m.rule)
			}
			rd.together(20*time.Second, (*run).tearDown)
		})
	}
}
