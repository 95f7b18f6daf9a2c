package placement

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// withQuotas plans a workload again and again, in members that create only so many pods. It returns the last record.
func withQuotas(t *testing.T, rules Rules, total int64, quotas map[string]int64, record Record) Record {
	t.Helper()
	var names []string
	for name := range quotas {
		names = append(names, name)
	}
	for range 2 + len(quotas) {
		running := map[string]Running{}
		for name, quota := range quotas {
			replicas := record.Members[name].Replicas + record.Members[name].Surplus
			created := min(replicas, quota)
			running[name] = Running{Replicas: replicas, Available: created, Created: created, Refuses: created < replicas}
		}
		selection := rules.Select(Situation{Clusters: readyClusters(names...), Old: record})
		next := rules.Divided(Workload{Namespace: "shop", Name: "web", Total: total, Selection: selection, Old: record, Running: running})
		if next.String() == record.String() {
			return record
		}
		record = next
	}
	t.Fatalf("%d replicas do not settle under the quotas %v: %v", total, quotas, record)
	return record
}

func TestRefusedReplicas(t *testing.T) {
	var record Record
	for _, step := range []struct {
		name                string
		total, a, b         int64
		wantA, wantB, waits int64
	}{
		{"they move", 4, 1, 9, 1, 3, 0},
		{"they stay if nobody has room", 4, 1, 2, 1, 3, 1},
		{"a member that takes them has room again", 4, 1, 3, 1, 3, 0},
		{"a member is tried again for other replicas", 6, 9, 9, 3, 3, 0},
	} {
		record = withQuotas(t, Rules{}, step.total, map[string]int64{"a": step.a, "b": step.b}, record)
		got := []int64{record.Members["a"].Replicas, record.Members["b"].Replicas, record.Unplaced}
		if diff := cmp.Diff([]int64{step.wantA, step.wantB, step.waits}, got); diff != "" {
			t.Errorf("%s: %s", step.name, diff)
		}
	}
}

func TestRefusedReplicasSettleWhereThereIsRoom(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		quotas := map[string]int64{}
		var room, created int64
		for _, name := range []string{"a", "b", "c", "d"}[:2+random.IntN(3)] {
			quotas[name] = random.Int64N(6)
			room += quotas[name]
		}
		total := 1 + random.Int64N(14)
		record := withQuotas(t, Rules{Rebalance: random.IntN(2) == 0}, total, quotas, Record{})
		for name, e := range record.Members {
			created += min(e.Replicas, quotas[name])
		}
		if created != min(total, room) || record.Unplaced != total-created {
			t.Fatalf("seed %d: %d of %d replicas run under the quotas %v: %v", seed, created, total, quotas, record)
		}
	}
}
