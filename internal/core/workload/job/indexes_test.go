package job

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIndexesText(t *testing.T) {
	tests := []struct {
		text  string
		limit int
		want  string
	}{
		{"", 9, ""},
		{"1,3-5,7", 9, "1,3-5,7"},
		{"0-1,4,5,6", 9, "0,1,4-6"},
		{"1,3-8,12", 5, "1,3,4"},
		{"x,2,5-3,-1,4-", 9, "2"},
		{"0-2147483646", math.MaxInt32, "0-2147483646"},
	}
	for _, tt := range tests {
		if got := parseIndexes(tt.text, tt.limit).String(); got != tt.want {
			t.Errorf("%q below %d: got %q, want %q", tt.text, tt.limit, got, tt.want)
		}
	}
}

func TestIndexesAgreeWithAPlainSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const limit = 24
	for range 300 {
		var set indexes
		var plain [limit]bool
		for range random.IntN(30) {
			i := random.IntN(limit)
			set, plain[i] = set.with(span{i, i}), true
		}
		set = parseIndexes(set.String(), limit)
		var absent []int
		for i, in := range plain {
			if set.has(i) != in {
				t.Fatalf("%v: has(%d) is not %v", set, i, in)
			}
			if !in {
				absent = append(absent, i)
			}
		}
		if got := slices.Collect(set.missing(limit)); !slices.Equal(got, absent) || set.count() != limit-len(absent) {
			t.Fatalf("%v: counts %d and misses %v, want %v", set, set.count(), got, absent)
		}
	}
}
