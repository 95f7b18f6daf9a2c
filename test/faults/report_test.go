//go:build extended

package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// report counts what the rounds have done.
type report struct {
	byFault    map[string]*count
	byScenario map[string]int
	// crashed holds, for each scenario, the writes after which a crash came.
	crashed map[string][]int
}

type count struct{ rounds, played, hit, requests int }

func newReport() *report {
	return &report{byFault: map[string]*count{}, byScenario: map[string]int{}, crashed: map[string][]int{}}
}

func (c *count) add(other count) {
	*c = count{c.rounds + other.rounds, c.played + other.played, c.hit + other.hit, c.requests + other.requests}
}

func (p *report) add(rd *round) {
	if p.byFault[rd.name] == nil {
		p.byFault[rd.name] = &count{}
	}
	p.byFault[rd.name].add(count{1, len(rd.listed), len(rd.hits()), rd.log.Requests()})
	for _, r := range rd.hits() {
		name := r.scenario.name
		p.byScenario[name]++
		if rd.sweeps && !slices.Contains(p.crashed[name], r.at) {
			p.crashed[name] = append(p.crashed[name], r.at)
		}
	}
}

func (p *report) total() (sum count) {
	for _, c := range p.byFault {
		sum.add(*c)
	}
	return sum
}

// String returns the tables of docs/reliability.md.
func (p *report) String() string {
	var b strings.Builder
	row := func(name string, c count) {
		fmt.Fprintf(&b, "| %s | %d | %d | %d | %d |\n", name, c.rounds, c.played, c.hit, c.requests)
	}
	b.WriteString("| Fault | Rounds | Runs played | Runs hit | Requests judged |\n")
	for _, name := range slices.Sorted(maps.Keys(p.byFault)) {
		row(name, *p.byFault[name])
	}
	row("all", p.total())
	b.WriteString("\n| Scenario | Runs hit | Crashed after write |\n")
	for _, s := range scenarios {
		fmt.Fprintf(&b, "| %s | %d | %v |\n", s.name, p.byScenario[s.name], slices.Sorted(slices.Values(p.crashed[s.name])))
	}
	return b.String()
}
