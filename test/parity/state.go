package parity

import (
	"fmt"
	"maps"
	"slices"
)

// state is what a scenario has in one cluster. Each kind and name has the lines of every object that goes by it.
type state map[string][][]string

func newState(forms []form, rs rules) state {
	s := state{}
	for _, f := range forms {
		switch lines := f.lines(rs); {
		case len(lines) == 0:
		case f.kind == "Event":
			// How often an Event repeats is a matter of timing.
			s[lines[0]] = [][]string{lines}
		default:
			label := f.kind + " " + f.name
			s[label] = append(s[label], lines)
		}
	}
	for _, objects := range s {
		slices.SortFunc(objects, slices.Compare)
	}
	return s
}

// diff returns what only a has, after "-", and what only b has, after "+".
func diff(a, b state) []string {
	var out []string
	labels := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(labels)
	for _, label := range slices.Compact(labels) {
		left, right := subtract(a[label], b[label], slices.Equal), subtract(b[label], a[label], slices.Equal)
		for i := range min(len(left), len(right)) {
			for _, line := range subtract(left[i], right[i], same) {
				out = append(out, "- "+line)
			}
			for _, line := range subtract(right[i], left[i], same) {
				out = append(out, "+ "+line)
			}
		}
		if surplus := len(left) - len(right); surplus > 0 {
			out = append(out, fmt.Sprintf("- %s (%d more)", label, surplus))
		} else if surplus < 0 {
			out = append(out, fmt.Sprintf("+ %s (%d more)", label, -surplus))
		}
	}
	return out
}

// subtract removes from a one member for each of b's.
func subtract[T any](a, b []T, equal func(T, T) bool) []T {
	a = slices.Clone(a)
	for _, member := range b {
		if i := slices.IndexFunc(a, func(candidate T) bool { return equal(candidate, member) }); i >= 0 {
			a = slices.Delete(a, i, i+1)
		}
	}
	return a
}

func same(a, b string) bool { return a == b }
