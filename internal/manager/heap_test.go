package manager

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestPaceHeapFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	PaceHeap()
	await := func(what string, holds func(percent uint64) bool) {
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for range 500 {
			runtime.GC()
			time.Sleep(10 * time.Millisecond)
			if metrics.Read(percent); holds(percent[0].Value.Uint64()) {
				return
			}
		}
		t.Fatalf("%s may grow by %d%%", what, percent[0].Value.Uint64())
	}
	cache := make([]byte, 4*leastHeadroom)
	await("a large heap", func(percent uint64) bool { return percent == 50 })
	runtime.KeepAlive(cache)
	await("a small heap", func(percent uint64) bool { return percent > 100 })
}

func TestALargeHeapDoublesOnlyWhileCollectingIsCostly(t *testing.T) {
	var p pacer
	now, spent := time.Now(), 0.0
	for _, phase := range []struct {
		name    string
		seconds int
		cores   float64
		want    int
	}{
		{"a short burst", 3, 0.5, 50},
		{"an hour of light work", 3600, 0.02, 50},
		{"a minute of heavy work", 60, 0.12, 100},
		{"an hour of it", 3600, 0.12, 100},
		{"a lull", 10, 0, 100},
		{"two quiet minutes", 120, 0, 50},
	} {
		var got int
		for range phase.seconds {
			now, spent = now.Add(time.Second), spent+phase.cores
			got = p.percent(now, 1<<30, spent)
		}
		if got != phase.want {
			t.Errorf("after %s the heap may grow by %d%%, want %d%%", phase.name, got, phase.want)
		}
	}
}
