package manager

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// leastHeadroom is how far a small heap may grow between collections.
	leastHeadroom = 32 << 20
	// Collecting is costly once it has run mostExcess CPU-seconds ahead of cheapShare of one core.
	cheapShare = 0.03
	mostExcess = 3
)

// PaceHeap lets the heap grow by half between collections, or double while collecting is costly, and grow by at least
// leastHeadroom. Go's default would always double a large cache, and collect a small one many times a second.
// It does nothing if GOGC is set.
func PaceHeap() {
	if os.Getenv("GOGC") == "" {
		new(pacer).pace()
	}
}

// pacer tracks what collecting has cost, in CPU-seconds.
type pacer struct {
	at            time.Time
	spent, excess float64
}

func (p *pacer) pace() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/cpu/classes/gc/total:cpu-seconds"}}
	metrics.Read(samples)
	debug.SetGCPercent(p.percent(time.Now(), samples[0].Value.Uint64(), samples[1].Value.Float64()))
	// Nothing refers to this object, so the next collection calls pace again.
	runtime.AddCleanup(new(*byte), (*pacer).pace, p)
}

func (p *pacer) percent(now time.Time, live uint64, spent float64) int {
	excess := p.excess + spent - p.spent - cheapShare*now.Sub(p.at).Seconds()
	*p = pacer{at: now, spent: spent, excess: min(max(0, excess), 2*mostExcess)}
	least := 50
	if p.excess > mostExcess {
		least = 100
	}
	return max(least, int(100*leastHeadroom/max(live, leastHeadroom/4)))
}
