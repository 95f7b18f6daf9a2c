package claim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func membersOf(shards int, identities ...string) []Member {
	var ms []Member
	for i, identity := range identities {
		ms = append(ms, Member{Identity: identity, Joined: time.Unix(int64(i), 0), Record: Record{Shards: shards}})
	}
	return ms
}

func TestAssign(t *testing.T) {
	newer := Member{Identity: "n", Joined: time.Unix(99, 0), Record: Record{Shards: 2}}
	tests := []struct {
		name       string
		sharded    bool
		holders    string
		candidates []Member
		want       string
	}{
		{"a free claim goes to whoever asks", true, "", membersOf(1, "a", "self"), "self"},
		{"the holder stays", true, "a", membersOf(1, "a", "self"), "a"},
		{"a holder that is not ready is replaced", true, "gone", membersOf(1, "self"), "self"},
		{"one that is not ready itself takes nothing", true, "", membersOf(1, "a"), ""},
		{"nobody is ready", true, "a,b", nil, ","},
		{"a singleton has one range", false, "", membersOf(4, "self"), "self"},
		{"a newcomer gets the odd ranges", true, "a,a,a,a", membersOf(4, "a", "b"), "a,a,b,b"},
		{"the newest member sets the count", true, "n,n", append(membersOf(5, "a"), newer), "n,a"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := strings.Join(assign("c", tt.sharded, strings.Split(tt.holders, ","), tt.candidates, "self"), ","); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestOnlyRangesThatMustMoveDo(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		shards := 2 + r.IntN(MaxShards-1)
		identities := []string{"first"}
		holders := assign("c", true, nil, membersOf(shards, identities...), "")
		for step := range 12 {
			changed, joins := fmt.Sprint("m", step), len(identities) == 1 || r.IntN(3) > 0
			if i := r.IntN(len(identities)); joins {
				identities = append(identities, changed)
			} else {
				changed = identities[i]
				identities = slices.Delete(identities, i, i+1)
			}
			members := membersOf(shards, identities...)
			next := assign("c", true, holders, members, "")
			held := map[string]int{}
			for i := range next {
				if held[next[i]]++; next[i] != holders[i] && next[i] != changed && holders[i] != changed {
					t.Fatalf("seed %d: range %d moved from %s to %s when %s came or went", seed, i, holders[i], next[i], changed)
				}
			}
			for _, identity := range identities {
				if share := held[identity] - shards/len(identities); share != 0 && share != 1 {
					t.Fatalf("seed %d: uneven: %v", seed, held)
				}
			}
			if holders = next; !slices.Equal(assign("c", true, holders, members, ""), holders) {
				t.Fatalf("seed %d: %v is not stable", seed, holders)
			}
		}
	}
}

func TestSingletonsSpreadWithShards(t *testing.T) {
	held := map[string]int{}
	for i := range 60 {
		held[assign(fmt.Sprint("controller-", i), false, []string{"a"}, membersOf(3, "a", "b", "c"), "a")[0]]++
	}
	if held["a"] < 10 || held["b"] < 10 || held["c"] < 10 {
		t.Errorf("held: %v", held)
	}
}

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
