package job

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes, as sorted spans with gaps between them. Its cost follows the
// number of spans, since a Job may ask for billions of completions.
type indexes []span

type span struct{ first, last int }

// parseIndexes reads text such as "1,3-5", leaving out what is malformed or not below the limit.
func parseIndexes(text string, limit int) indexes {
	var spans []span
	for term := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(term, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		last = min(last, limit-1)
		if firstErr == nil && lastErr == nil && first <= last {
			spans = append(spans, span{first, last})
		}
	}
	return indexes(nil).with(spans...)
}

func (s indexes) with(more ...span) indexes {
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var merged indexes
	for _, next := range all {
		if n := len(merged); n > 0 && next.first <= merged[n-1].last+1 {
			merged[n-1].last = max(merged[n-1].last, next.last)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// reaching returns the spans that end at or after the index.
func (s indexes) reaching(index int) indexes {
	i, _ := slices.BinarySearchFunc(s, index, func(sp span, index int) int { return cmp.Compare(sp.last, index) })
	return s[i:]
}

func (s indexes) has(index int) bool {
	rest := s.reaching(index)
	return len(rest) > 0 && rest[0].first <= index
}

func (s indexes) count() (n int) {
	for _, sp := range s {
		n += sp.last - sp.first + 1
	}
	return n
}

// shared counts the indexes that are in both sets.
func (s indexes) shared(other indexes) int {
	return s.count() + other.count() - s.with(other...).count()
}

// missing yields the indexes below the limit that are not in the set, lowest first.
func (s indexes) missing(limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		rest := s
		for index := 0; index < limit; index++ {
			if len(rest) > 0 && rest[0].first == index {
				index = rest[0].last
				rest = rest[1:]
			} else if !yield(index) {
				return
			}
		}
	}
}

// String gives the API's format, in which it takes three indexes to make a range.
func (s indexes) String() string {
	terms := make([]string, len(s))
	for i, sp := range s {
		terms[i] = strconv.Itoa(sp.first)
		if sp.last == sp.first+1 {
			terms[i] += "," + strconv.Itoa(sp.last)
		} else if sp.last > sp.first {
			terms[i] += "-" + strconv.Itoa(sp.last)
		}
	}
	return strings.Join(terms, ",")
}
