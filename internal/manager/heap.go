package manager

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastHeadroom is how far a small heap may grow between collections.
const leastHeadroom = 32 << 20

// PaceHeap lets the heap grow by half between collections, and by at least leastHeadroom, unless GOGC is set.
// Go's default would double a large cache, and collect a small one many times a second.
func PaceHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// The next collection finds this unreachable.
	runtime.AddCleanup(new(*byte), func(struct{}) { PaceHeap() }, struct{}{})
}

func gcPercent(live uint64) int { return max(50, int(100*leastHeadroom/max(live, leastHeadroom/4))) }
