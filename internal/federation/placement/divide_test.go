package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func even(name string) Member {
	return Member{Name: name, Share: Share{Max: Unbounded, Weight: 1}, Capacity: Unbounded}
}

func TestDivide(t *testing.T) {
	type trio = [3]int64
	const u = Unbounded
	tests := []struct {
		name                           string
		total                          int64
		weights, mins, maxes           *trio
		current, capacities            *trio
		regions                        [3]string
		rebalance                      bool
		want                           trio
		wantUnplaced, wantOverflowingB int64
	}{
		{name: "largest remainder", total: 10, want: trio{4, 3, 3}},
		{name: "ties go a, c, b for this key", total: 2, want: trio{1, 0, 1}},
		{name: "weights share what exceeds the minimums", total: 10, weights: &trio{2, 3, 0}, mins: &trio{2, 4, 0}, maxes: &trio{6, 8, 0}, want: trio{4, 6, 0}},
		{name: "minimums run out in order of weight", total: 5, weights: &trio{3, 2, 1}, mins: &trio{3, 3, 3}, want: trio{3, 2, 0}},
		{name: "a maximum passes the rest on", total: 12, weights: &trio{4, 1, 1}, maxes: &trio{2, u, u}, want: trio{2, 5, 5}},
		{name: "what runs stays", total: 9, current: &trio{6, 0, 0}, want: trio{6, 1, 2}},
		{name: "unless rebalanced", total: 9, current: &trio{6, 0, 0}, rebalance: true, want: trio{3, 3, 3}},
		{name: "scaling down empties no member", total: 4, current: &trio{3, 3, 3}, want: trio{2, 1, 1}},
		{name: "capacity moves replicas", total: 9, current: &trio{3, 3, 3}, capacities: &trio{u, 1, u}, want: trio{4, 1, 4}},
		{name: "rebalancing leaves probes", total: 9, capacities: &trio{u, 1, u}, rebalance: true, want: trio{4, 1, 4}, wantOverflowingB: 2},
		{name: "what fits nowhere waits", total: 9, current: &trio{3, 3, 3}, maxes: &trio{3, u, 3}, capacities: &trio{u, 1, u}, want: trio{3, 1, 3}, wantUnplaced: 2, wantOverflowingB: 2},
		{name: "no weight places nothing, and says so", total: 3, weights: &trio{}, wantUnplaced: 3},
		{name: "regions share evenly", total: 8, regions: [3]string{"x", "x", "y"}, weights: &trio{3, 1, 1}, want: trio{3, 1, 4}},
		{name: "the largest numbers fit", total: u, weights: &trio{u, u, u}, want: trio{u/3 + 1, u / 3, u / 3}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := Request{Key: "default/web", Total: tt.total, Rebalance: tt.rebalance, Spread: tt.regions[0] != ""}
			for i, name := range []string{"a", "b", "c"} {
				m := even(name)
				m.Region = tt.regions[i]
				for field, values := range map[*int64]*trio{&m.Weight: tt.weights, &m.Min: tt.mins, &m.Max: tt.maxes, &m.Current: tt.current, &m.Capacity: tt.capacities} {
					if values != nil {
						*field = values[i]
					}
				}
				r.Members = append(r.Members, m)
			}
			d := Divide(r)
			if got := (trio{d.Replicas["a"], d.Replicas["b"], d.Replicas["c"]}); got != tt.want || d.Unplaced != tt.wantUnplaced || d.Overflow["b"] != tt.wantOverflowingB {
				t.Errorf("got %+v, want %v with %d unplaced and %d overflowing in b", d, tt.want, tt.wantUnplaced, tt.wantOverflowingB)
			}
		})
	}
}

func randomRequest(random *rand.Rand) Request {
	r := Request{Key: fmt.Sprint(random.Int()), Total: random.Int64N(60), Rebalance: random.IntN(2) == 0, Spread: random.IntN(3) == 0}
	for i := range random.IntN(7) {
		m := even(fmt.Sprint("m", i))
		m.Region, m.Weight, m.Current = fmt.Sprint(random.IntN(3)), random.Int64N(5), random.Int64N(15)
		if random.IntN(3) == 0 {
			m.Min = random.Int64N(8)
		}
		if random.IntN(3) == 0 {
			m.Max = m.Min + random.Int64N(10)
		}
		if random.IntN(5) == 0 {
			m.Capacity = random.Int64N(10)
		}
		r.Members = append(r.Members, m)
	}
	return r
}

func TestDivideProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 1))
	for range 5000 {
		r := randomRequest(random)
		d := Divide(r)
		fail := func(what string) { t.Fatalf("%s\n%+v\n%+v", what, r, d) }
		var placed, floors int64
		for _, m := range r.Members {
			placed, floors = placed+d.Replicas[m.Name], floors+min(m.Min, m.Capacity)
		}
		if placed+d.Unplaced != r.Total || d.Unplaced < 0 {
			fail("replicas are lost or made up")
		}
		for _, m := range r.Members {
			got, limit := d.Replicas[m.Name], min(m.Max, m.Capacity)
			switch {
			case got < 0 || got > limit || got+d.Overflow[m.Name] > m.Max:
				fail("a limit is broken")
			case floors <= r.Total && got < min(m.Min, limit):
				fail("a minimum is not met")
			case d.Unplaced > 0 && m.Weight > 0 && got < limit:
				fail("replicas are unplaced although there is room")
			}
		}

		again := r
		again.Members = slices.Clone(r.Members)
		random.Shuffle(len(again.Members), func(i, j int) { again.Members[i], again.Members[j] = again.Members[j], again.Members[i] })
		for i, m := range again.Members {
			again.Members[i].Current = d.Replicas[m.Name]
		}
		if diff := cmp.Diff(d.Replicas, Divide(again).Replicas); diff != "" {
			fail("planning again, in another order, moves replicas: " + diff)
		}

		again.Rebalance, again.Total = false, max(0, placed+random.Int64N(21)-10)
		for name, n := range Divide(again).Replicas {
			if change := n - d.Replicas[name]; change*(again.Total-placed) < 0 {
				fail(fmt.Sprintf("scaling to %d moves %s the other way", again.Total, name))
			}
		}
	}
}

func TestSharesAreWithinOneOfExact(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 2))
	for range 5000 {
		r, whole := Request{Total: random.Int64N(1000)}, int64(0)
		for i := range 1 + random.IntN(8) {
			m := even(fmt.Sprint("m", i))
			m.Weight = 1 + random.Int64N(20)
			r.Members, whole = append(r.Members, m), whole+m.Weight
		}
		d := Divide(r)
		for _, m := range r.Members {
			if off := d.Replicas[m.Name]*whole - r.Total*m.Weight; off <= -whole || off >= whole {
				t.Fatalf("%s gets %d of %+v", m.Name, d.Replicas[m.Name], r)
			}
		}
	}
}

func TestRetainKeepsWhatIsAvailableAndNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 3))
	for range 3000 {
		targets, running := map[string]int64{}, map[string]Running{}
		var total, before, after int64
		for _, name := range []string{"a", "b", "c"} {
			replicas := random.Int64N(8)
			targets[name], running[name] = random.Int64N(8), Running{Replicas: replicas, Available: random.Int64N(replicas + 1)}
			total, before = total+targets[name], before+running[name].Available
		}
		kept := Retain(total, targets, running)
		for name, n := range kept {
			if n < targets[name] || n > max(targets[name], running[name].Available) {
				t.Fatalf("%s gets %d for %v of %+v", name, n, targets, running)
			}
			after += min(n, running[name].Available)
		}
		if after != min(total, before) {
			t.Fatalf("%v leaves %d available of %+v, for a total of %d", kept, after, running, total)
		}
	}
}

func TestJobPartsAddUp(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 4))
	for range 5000 {
		var s Selection
		for i := range 1 + random.IntN(4) {
			s.Targets = append(s.Targets, Target{Cluster: Cluster{Name: fmt.Sprint("m", i)}, Share: Share{Max: 1 + random.Int64N(6), Weight: 1 + random.Int64N(3)}})
		}
		job := Job{Parallelism: random.Int64N(8), Completions: new(1 + random.Int64N(20)), Indexed: random.IntN(4) == 0}
		entries, _ := Rules{}.Job("k", job, s)
		var completions int64
		for _, e := range entries {
			if completions += e.Completions; e.Replicas < 1 || e.Completions < e.Replicas {
				t.Fatalf("a part cannot run, or idles: %+v", entries)
			}
		}
		if completions != *job.Completions || job.Indexed && len(entries) != 1 {
			t.Fatalf("%d completions of %+v are split as %+v", *job.Completions, job, entries)
		}
		for _, parallelism := range []int64{job.Parallelism, 0, 11} {
			var total int64
			for _, n := range (Record{Members: entries, Parallelism: &job.Parallelism}).JobParallelism("k", parallelism) {
				total += n
			}
			if total > parallelism || total == 0 && parallelism > 0 {
				t.Fatalf("a parallelism of %d becomes %d over %+v", parallelism, total, entries)
			}
		}
	}
}
