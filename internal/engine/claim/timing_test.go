package claim

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestStretched(t *testing.T) {
	usual := TimingFor(5 * time.Second)
	for latency, want := range map[time.Duration]time.Duration{
		0: 5 * time.Second, time.Second: 5 * time.Second, 3 * time.Second: 15 * time.Second, 10 * time.Second: 50 * time.Second, time.Hour: 75 * time.Second,
	} {
		if got := usual.stretched(latency).Duration; got != want {
			t.Errorf("with renewals of %v the lease lasts %v, want %v", latency, got, want)
		}
	}
}

func TestAnyTimingStaysValidAndBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	span := func() time.Duration { return time.Duration(1+random.IntN(999)) * time.Millisecond << random.IntN(20) }
	for range 5000 {
		given := Timing{Period: span()}
		given.Deadline = given.Period + span()
		given.Duration = given.Deadline + span()
		got := given.bounded().stretched(span())
		if err := got.Validate(); err != nil || got.Duration > LongestLease {
			t.Fatalf("%+v became %+v: %v", given, got, err)
		}
	}
}
