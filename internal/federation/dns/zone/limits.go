package zone

// Limits are what a provider takes.
type Limits struct {
	// Values is the most that a set may have if both address sets of a name are to be replaced in one Apply.
	Values int
	// Batch is the most that one Apply may have for several names. It is zero if each name needs an Apply of its own.
	Batch Size
	// Writers is how many calls of Apply may be under way at once.
	Writers int
	// Wildcards are the labels that its name servers let stand for any other.
	Wildcards []string
}

// Size measures steps. A replacement counts as a deletion and an addition.
type Size struct {
	// Additions and Deletions count sets.
	Additions, Deletions int
	// Values counts the records of both, and Bytes their length as a zone file spells them.
	Values, Bytes int
}

// With returns the size after adding the steps.
func (s Size) With(steps []Step) Size {
	measure := func(set *Set, count *int) {
		if set == nil {
			return
		}
		*count++
		for _, value := range Spell(*set) {
			s.Values++
			s.Bytes += len(value)
		}
	}
	for _, step := range steps {
		measure(step.Old, &s.Deletions)
		measure(step.New, &s.Additions)
	}
	return s
}

// Within reports whether no measure is over the limit's.
func (s Size) Within(limit Size) bool {
	return s.Additions <= limit.Additions && s.Deletions <= limit.Deletions && s.Values <= limit.Values && s.Bytes <= limit.Bytes
}
