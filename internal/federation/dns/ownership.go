package dns

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// An ownership record, or mark, is a TXT set at _flyball-<type>.<name>. It is a stored format: see docs/dns.md.
const (
	markPrefix = "_flyball-"
	heritage   = "heritage=flyball"
)

// ownable are the types that have marks.
var ownable = []zone.Type{zone.A, zone.AAAA, zone.CNAME}

func markName(name string, t zone.Type) string {
	return markPrefix + strings.ToLower(string(t)) + "." + name
}

// marked returns the name that a mark's name is for. Any other name is its own.
func marked(name string) string {
	if label, rest, _ := strings.Cut(name, "."); strings.HasPrefix(label, markPrefix) {
		return rest
	}
	return name
}

// owner is the ID in this hub's marks.
type owner string

func (o owner) mark(name string, t zone.Type) *zone.Set {
	return &zone.Set{Name: markName(name, t), Type: zone.TXT, TTL: ttl, Values: []string{heritage + ",owner=" + string(o)}}
}

// made reports whether a set at a mark's name is this owner's mark. Fields that it does not know are ignored.
func (o owner) made(s zone.Set) bool {
	if s.Type != zone.TXT || s.Special || len(s.Values) != 1 {
		return false
	}
	fields := strings.Split(s.Values[0], ",")
	return fields[0] == heritage && slices.Contains(fields, "owner="+string(o))
}

// ownership sorts the sets at a name into this owner's and those of others.
type ownership struct {
	marks, sets map[zone.Type]*zone.Set
	// foreign has others' sets at the name, and foreignMarks their sets where a mark would go.
	foreign, foreignMarks []zone.Set
}

// inspect sorts the sets at a name and at its marks' names.
func (o owner) inspect(name string, sets []zone.Set) ownership {
	h := ownership{marks: map[zone.Type]*zone.Set{}, sets: map[zone.Type]*zone.Set{}}
	for _, s := range sets {
		i := slices.IndexFunc(ownable, func(t zone.Type) bool { return s.Name == markName(name, t) })
		if i >= 0 && o.made(s) {
			h.marks[ownable[i]] = &s
		} else if i >= 0 {
			h.foreignMarks = append(h.foreignMarks, s)
		}
	}
	for _, s := range sets {
		if s.Name == name && h.marks[s.Type] != nil && !s.Special {
			h.sets[s.Type] = &s
		} else if s.Name == name {
			h.foreign = append(h.foreign, s)
		}
	}
	return h
}

// obstacle returns a set of someone else's that keeps a new one of the type from the name. Even an address
// of the other family does: joining it would send some of its clients elsewhere.
func (h ownership) obstacle(t zone.Type) (zone.Set, bool) {
	for _, s := range h.foreign {
		if t == zone.CNAME || slices.Contains(ownable, s.Type) {
			return s, true
		}
	}
	if len(h.foreignMarks) > 0 {
		return h.foreignMarks[0], true
	}
	return zone.Set{}, false
}

// steps returns what takes a name from the sets that it has to those wanted, and what keeps any of them
// out. However few of the steps are taken, in order, no set of this owner's is without its mark.
func (o owner) steps(name string, have, want []zone.Set) (steps []zone.Step, problem string) {
	h := o.inspect(name, have)
	var claims, deletes, writes, releases []zone.Step
	for _, t := range ownable {
		var wanted *zone.Set
		if i := slices.IndexFunc(want, func(s zone.Set) bool { return s.Type == t }); i >= 0 {
			wanted = new(want[i])
		}
		old, mark := h.sets[t], h.marks[t]
		if s, blocked := h.obstacle(t); blocked && wanted != nil && old == nil {
			wanted = nil
			problem = fmt.Sprintf("%s is not written, because the %s record at %s is not this hub's", name, s.Type, s.Name)
		}
		switch {
		case wanted != nil && mark == nil:
			claims = append(claims, zone.Step{New: o.mark(name, t)})
		case wanted == nil && mark != nil:
			releases = append(releases, zone.Step{Old: mark})
		}
		switch {
		case wanted == nil && old != nil:
			deletes = append(deletes, zone.Step{Old: old})
		case wanted != nil && (old == nil || !old.Same(*wanted)):
			writes = append(writes, zone.Step{Old: old, New: wanted})
		}
	}
	return slices.Concat(claims, deletes, writes, releases), problem
}
