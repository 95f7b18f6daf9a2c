package dns

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/batch"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// The ranks of changes, most urgent first. Every other name falls back to the global one, and a zone's to its region's,
// so a narrower name gains nothing by going before a wider one.
const (
	globalWithdrawal = iota
	globalAddition
	regionWithdrawal
	zoneWithdrawal
	regionAddition
	zoneAddition
)

// changes returns what takes a Service's names from what they hold to what is desired, and what stands in the way of any.
// An unknown name gets a change without steps.
func (t *target) changes(service loop.Key, desired map[string]desiredName, held setsByName, unknown []string) (changes []batch.Change, problems []string) {
	names := slices.Concat(slices.Collect(maps.Keys(desired)), slices.Collect(maps.Keys(held)), unknown)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if slices.Contains(unknown, name) {
			changes = append(changes, batch.Change{Service: service, Name: name})
			continue
		}
		if desired[name].hold {
			continue
		}
		steps, problem := t.owner.steps(name, held[name], desired[name].sets)
		if problem != "" {
			problems = append(problems, problem)
		}
		if len(steps) > 0 {
			changes = append(changes, batch.Change{Service: service, Name: name, Rank: t.rank(name, steps), Steps: steps})
		}
	}
	return changes, problems
}

func (l layout) rank(name string, steps []zone.Step) int {
	withdrawal, addition := zoneWithdrawal, zoneAddition
	// Between "svc" and the suffix come the zone and the region.
	switch places := strings.Count(name, ".") - strings.Count(l.suffix, ".") - prefixLabels; {
	case places <= 0:
		withdrawal, addition = globalWithdrawal, globalAddition
	case places == 1:
		withdrawal, addition = regionWithdrawal, regionAddition
	}
	if withdraws(steps) {
		return withdrawal
	}
	return addition
}

// withdraws reports whether the steps take an address away, or only delete. To give a CNAME's place to addresses is an addition.
func withdraws(steps []zone.Step) bool {
	onlyDeletes := !slices.ContainsFunc(steps, func(step zone.Step) bool { return step.New != nil })
	return onlyDeletes || slices.ContainsFunc(steps, dropsAddress)
}

func dropsAddress(step zone.Step) bool {
	if step.Old == nil || (step.Old.Type != zone.A && step.Old.Type != zone.AAAA) {
		return false
	}
	return step.New == nil || slices.ContainsFunc(step.Old.Values, func(value string) bool { return !slices.Contains(step.New.Values, value) })
}

func describe(steps []zone.Step) (verb, summary string) {
	var parts []string
	creates, deletes := true, true
	for _, step := range steps {
		creates = creates && step.Old == nil
		deletes = deletes && step.New == nil
		switch s := step.Subject(); {
		case s.Type == zone.TXT:
		case step.New == nil:
			parts = append(parts, "no "+string(s.Type))
		default:
			parts = append(parts, string(s.Type)+" "+strings.Join(s.Values, " "))
		}
	}
	summary = cmp.Or(strings.Join(parts, ", "), "ownership only")
	switch {
	case creates:
		return "create", summary
	case deletes:
		return "delete", summary
	}
	return "update", summary
}
