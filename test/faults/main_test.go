//go:build extended

// Package faults disturbs real flyball processes on real API servers, and has package checker judge the
// audit logs. docs/reliability.md describes the method.
package faults

import (
	"cmp"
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
	wanted    = flag.Int("runs", 3000, "after one seed of each fault, go on until so many runs have been hit")
	seedList  = flag.String("seeds", "", "play only these seeds, with commas between")
	only      = flag.String("scenario", "", "play only the scenarios of these names, with commas between")
	width     = flag.Int("width", 100, "runs in a round, which some faults scale")
	playTime  = flag.Duration("play-time", 4*time.Minute, "how long a round's runs may take; it is long because machines are busy")
)

func TestFaults(t *testing.T) {
	if *width < 1 || *width > 500 {
		t.Fatal("-width must be from 1 to 500")
	}
	replay := fmt.Sprint("-width ", *width)
	if *only != "" {
		var chosen []scenario
		for name := range strings.SplitSeq(*only, ",") {
			named := scenariosNamed([]string{name})
			if len(named) == 0 {
				t.Fatalf("-scenario: there is no scenario %q", name)
			}
			chosen = append(chosen, *named[0])
		}
		all := scenarios
		scenarios = chosen
		t.Cleanup(func() { scenarios = all })
		replay += " -scenario " + *only
	}
	b := build{path: *subject}
	// rigs holds each by the number of its etcd's members. A rig is started when a seed first needs it.
	rigs := map[int]*rig{}
	report := newReport()
	play := func(seed uint64) {
		if seed >= undisturbedSeed {
			t.Fatalf("a seed must be under %d", undisturbedSeed)
		}
		p := planFor(seed, *width)
		if len(p.draws) == 0 {
			t.Logf("seed %d (%s) cannot touch the scenario", seed, p.name)
			return
		}
		size := cmp.Or(p.etcdMembers, 1)
		if rigs[size] == nil {
			rigs[size] = newRig(t, b, size)
			rigs[size].playUndisturbed(t, b)
		}
		g := rigs[size]
		if !t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { report.add(g.disturbed(t, b, p)) }) {
			t.Errorf("seed %d (%s) failed. Replay it with: make faults ARGS='-run TestFaults -seeds %[1]d %[3]s'", seed, p.name, replay)
		}
	}
	for text := range strings.FieldsFuncSeq(*seedList, func(r rune) bool { return r == ',' }) {
		seed, err := strconv.ParseUint(text, 10, 64)
		testbed.Must(t, err)
		play(seed)
	}
	if *seedList == "" {
		for i := 0; i < len(cycle) || (report.total().hit < *wanted && !t.Failed()); i++ {
			play(*firstSeed + uint64(i))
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

// playUndisturbed plays each scenario twice with no fault, and notes the end state of each.
func (g *rig) playUndisturbed(t *testing.T, b build) {
	g.reference = map[*scenario]checker.EndState{}
	if !t.Run("undisturbed", func(t *testing.T) {
		p := plan{seed: undisturbedSeed}
		for i := range 2 * len(scenarios) {
			p.draws = append(p.draws, draw{scenario: &scenarios[i/2]})
		}
		rd := g.newRound(t, b, p)
		rd.fail(rd.play(*playTime), nil)
		rd.fail(nil, rd.settle(nil, 2*quiet))
		states := rd.log.EndStates()
		for _, r := range rd.listed {
			g.reference[r.scenario] = states[r.name]
			if len(states[r.name]) == 0 {
				t.Errorf("%s left nothing to compare", r)
			}
			t.Logf("%s: %d writes, %d facts in the end state", r.scenario.name, r.now().writes, len(states[r.name]))
		}
		rd.fail(nil, rd.log.Ending(rd.wanted(), quiet))
		rd.finish()
	}) {
		t.FailNow()
	}
}

func (g *rig) disturbed(t *testing.T, b build, p plan) *round {
	rd := g.newRound(t, b, p)
	rd.fail(rd.play(*playTime), nil)
	rd.checkRecovery()
	if !t.Failed() {
		rd.fail(nil, rd.settle(rd.wanted(), quiet))
	}
	rd.finish()
	t.Logf("%s: %d of %d runs hit, %d requests judged", p.name, len(rd.hits()), len(rd.listed), rd.log.Requests())
	return rd
}

// checkRecovery holds the runs to the fault's limit on how long a move may go on after it has struck.
func (rd *round) checkRecovery() {
	if rd.recoversWithin == 0 {
		return
	}
	slowest := slices.MaxFunc(rd.listed, func(a, b *run) int { return cmp.Compare(a.now().recovery, b.now().recovery) })
	took := slowest.now().recovery
	rd.t.Logf("the slowest recovery took %v", took)
	if took > rd.recoversWithin {
		rd.t.Errorf("%s took longer than %v to recover", slowest, rd.recoversWithin)
	}
}

func (rd *round) wanted() map[string]checker.EndState {
	want := map[string]checker.EndState{}
	for _, r := range rd.listed {
		want[r.name] = rd.reference[r.scenario]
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
	return rd.runsWhere(func(r *run) bool { return r.now().hit })
}

// mutantWidth is enough for every mutant to show. Their runs can get stuck, so more would only take longer.
const mutantWidth = 40

// TestMutants plays the same rounds with one of the engine's guards off. The checker must object.
func TestMutants(t *testing.T) {
	g := newRig(t, build{path: *mutants}, 1)
	for _, m := range []struct{ guard, fault, rule string }{
		{"fencing", "freeze", checker.OneWriter},
		{"read-your-writes", "lagging watch", checker.NoSurplus},
		{"create-once", "lost answer", checker.NoSurplus},
	} {
		t.Run(m.guard, func(t *testing.T) {
			seed := slices.IndexFunc(cycle, func(f fault) bool { return f.name == m.fault })
			rd := g.newRound(t, build{*mutants, []string{"FLYBALL_MUTANT=" + m.guard}}, planFor(uint64(seed), min(*width, mutantWidth)))
			stuck := rd.play(time.Minute)
			runs, first := map[string]map[string]bool{}, map[string]string{}
			for _, v := range slices.Backward(rd.readAudit().Safety()) {
				if runs[v.Rule] == nil {
					runs[v.Rule] = map[string]bool{}
				}
				runs[v.Rule][v.Run] = true
				first[v.Rule] = rd.describe(v)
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
