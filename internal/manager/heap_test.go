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
