package kinds

import (
	"maps"
	"slices"
)

// countedNames returns the members whose health the hub's status is to show, sorted: those that are meant to hold
// the object and are not lost or, if there are none, those that are leaving and still have it.
func (m Members) countedNames() []string {
	var holding, leaving []string
	for _, name := range slices.Sorted(maps.Keys(m.Record.Members)) {
		switch e := m.Record.Members[name]; {
		case e.Lost || m.Lost.Has(name):
		case !e.Leaving:
			holding = append(holding, name)
		case m.Copies[name] != nil:
			leaving = append(leaving, name)
		}
	}
	if len(holding) == 0 {
		return leaving
	}
	return holding
}

// counted returns those members' copies, with nil for one that is missing or cannot be seen.
func (m Members) counted() (copies []*Object) {
	for _, name := range m.countedNames() {
		copies = append(copies, m.Copies[name])
	}
	return copies
}

// figures makes the counts of pods in a hub's status, which tools compare with its spec.replicas. Those of a divided
// workload are sums. Those of whole copies are the least advanced member's.
type figures struct {
	Members
	whole bool
}

// count returns a field of the status that grows as a rollout advances.
func (f figures) count(field string) int32 {
	if f.whole {
		return slices.Min(f.each(field))
	}
	var sum int64
	for _, c := range f.Copies {
		sum += Int(c, "status", field)
	}
	return int32(sum)
}

// replicas returns status.replicas, of which a member that is behind may also have too many.
func (f figures) replicas() int32 {
	if f.whole {
		if most := slices.Max(f.each("replicas")); int64(most) > Int(f.Hub, "spec", "replicas") {
			return most
		}
	}
	return f.count("replicas")
}

// each returns the field of every whole copy, and at least one value. An override or an autoscaler may give a member
// other replicas than the hub's spec has. Its figure is then as far beyond the hub's number as it is beyond its own,
// and short of the hub's while it is short of its own.
func (f figures) each(field string) (values []int32) {
	wanted := Int(f.Hub, "spec", "replicas")
	for _, c := range f.counted() {
		n, own := Int(c, "status", field), Int(c, "spec", "replicas")
		switch {
		case c == nil || !f.Current:
			// The copy's replicas may only be out of date.
		case n < own:
			n = max(0, min(n, wanted-1))
		default:
			n += wanted - own
		}
		values = append(values, int32(n))
	}
	if len(values) == 0 {
		return []int32{0}
	}
	return values
}
