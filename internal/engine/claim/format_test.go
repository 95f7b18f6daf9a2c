package claim

import (
	"fmt"
	"slices"
	"testing"
)

func TestSimilarNamesSpreadOverTheRanges(t *testing.T) {
	for _, of := range []int{2, 3, 4, 6} {
		counts := make([]int, of)
		for n := range 300 {
			for i := range of {
				if (Range{i, of}).Contains(fmt.Sprintf("team-%03d", n)) {
					counts[i]++
				}
			}
		}
		total := 0
		for _, count := range counts {
			total += count
		}
		if total != 300 || slices.Min(counts) < 300/of*3/4 {
			t.Errorf("%d ranges hold %v", of, counts)
		}
	}
}
