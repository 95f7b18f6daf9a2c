package autoscaler

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

var (
	now  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	long = now.Add(-time.Hour)
)

func budget(low, high int64) Budget {
	b := Budget{Key: "default/web", Min: low, Max: high, Now: now, Window: time.Minute, Scalers: map[string]Scaler{}}
	for _, name := range []string{"a", "b", "c"} {
		b.Selection.Targets = append(b.Selection.Targets, placement.Target{Cluster: placement.Cluster{Name: name}, Share: placement.Share{Max: placement.Unbounded, Weight: 1}})
	}
	return b
}

func limits(entries map[string]placement.Entry) (s string) {
	for _, name := range []string{"a", "b", "c"} {
		s += fmt.Sprintf(" %d-%d", entries[name].Min, entries[name].Replicas)
	}
	return s[1:]
}

func TestSplit(t *testing.T) {
	at := func(n int64, scaled time.Time) Scaler { return Scaler{Current: n, Desired: n, LastScale: scaled} }
	for _, tt := range []struct {
		name     string
		min, max int64
		scalers  map[string]Scaler
		want     string
		wait     time.Duration
	}{
		{name: "evenly", min: 3, max: 12, want: "1-4 1-4 1-4"},
		{name: "each minimum is at least 1", min: 1, max: 2, want: "1-1 0-0 1-1"},
		{name: "one at its maximum takes from one with room", min: 3, max: 12, scalers: map[string]Scaler{"a": at(4, long), "b": at(2, long)}, want: "1-5 1-3 1-4"},
		{name: "not within the window", min: 3, max: 12, scalers: map[string]Scaler{"a": at(4, now.Add(-time.Second)), "b": at(2, long)}, want: "1-4 1-4 1-4", wait: 59 * time.Second},
		{name: "nor if it is content", min: 3, max: 12, scalers: map[string]Scaler{"a": {Current: 4, Desired: 4, WithinLimits: true}, "b": at(2, long)}, want: "1-4 1-4 1-4"},
		{name: "an idle member passes its minimum to a busy one", min: 6, max: 12, scalers: map[string]Scaler{"a": at(2, long), "b": at(3, long)}, want: "1-4 3-4 2-4"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := budget(tt.min, tt.max)
			b.Old.Members, _ = Split(b)
			for name, s := range tt.scalers {
				s.Min, s.Max = b.Old.Members[name].Min, b.Old.Members[name].Replicas
				b.Scalers[name] = s
			}
			if entries, wait := Split(b); limits(entries) != tt.want || wait != tt.wait {
				t.Errorf("got %s and %v, want %s and %v", limits(entries), wait, tt.want, tt.wait)
			}
		})
	}
}

func TestTradingKeepsTheBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 300 {
		b := budget(0, 0)
		for step := range 30 {
			if step%10 == 0 {
				b.Max = 3 + random.Int64N(30)
				b.Min = 3 + random.Int64N(b.Max-2)
			}
			b.Old.Members, _ = Split(b)
			var low, high int64
			for _, name := range []string{"a", "b", "c"} {
				e := b.Old.Members[name]
				if low, high = low+e.Min, high+e.Replicas; e.Min < 1 || e.Min > e.Replicas {
					t.Fatalf("invalid limits: %s", limits(b.Old.Members))
				}
				n := e.Min + random.Int64N(e.Replicas-e.Min+1)
				b.Scalers[name] = Scaler{Min: e.Min, Max: e.Replicas, Current: n, Desired: n, LastScale: long}
			}
			if low != b.Min || high != b.Max {
				t.Fatalf("%d-%d is split as %s", b.Min, b.Max, limits(b.Old.Members))
			}
			b.Now = b.Now.Add(40 * time.Second)
		}
	}
}

func TestLimitsFollowAMove(t *testing.T) {
	type entries = map[string]placement.Entry
	for _, tt := range []struct {
		name   string
		target entries
		want   string
	}{
		{"at rest they are the member's part", entries{"a": {Replicas: 3}, "b": {Replicas: 3}}, "1-4"},
		{"the minimum starts the replicas that come", entries{"a": {Replicas: 4}, "b": {Leaving: true, Surplus: 2}}, "4-4"},
		{"the maximum keeps those that have yet to go", entries{"a": {Replicas: 4, Surplus: 2}, "b": {Replicas: 2}}, "4-6"},
	} {
		low, high := Limits("a", placement.Entry{Min: 1, Replicas: 4}, placement.Record{Members: tt.target})
		if got := fmt.Sprintf("%d-%d", low, high); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestWholeGivesEachMemberAll(t *testing.T) {
	b := budget(2, 9)
	b.Selection.Targets[1].Lost = true
	if got := limits(Whole(b)); got != "2-9 0-0 2-9" {
		t.Errorf("got %s", got)
	}
}
