package resourcequota

import (
	"sync"
	"time"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

// settle is how long after a charge its object is taken to be in the cache, or never to come.
const settle = 5 * time.Second

// caution says when a quota's figures may be lowered. Admission charges a quota before the object exists,
// so a recount just after a charge would hand the same room out twice. Figures therefore fall when
// something has been released, or once charges have paused, which refunds creates that failed.
type caution struct {
	// longest is how long charges can put a full recount off.
	longest time.Duration

	mu     sync.Mutex
	quotas map[loop.Key]doubt
}

type doubt struct {
	firstCharge, lastCharge time.Time
	// release is the first time, past or to come, at which something stops being used. It may be zero.
	release time.Time
}

// charged notes a change to the quota's status.
func (c *caution) charged(key loop.Key, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.quotas[key]
	if d.lastCharge = now; d.firstCharge.IsZero() {
		d.firstCharge = now
	}
	c.quotas[key] = d
}

// released makes the quota's first recount from that time on a full one.
func (c *caution) released(key loop.Key, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.quotas[key]
	if d.release.IsZero() || at.Before(d.release) {
		d.release = at
	}
	c.quotas[key] = d
}

// take returns how long until a recount may be full. If that is zero, the caller makes one.
func (c *caution) take(key loop.Key, now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.quotas[key]
	wait := min(d.lastCharge.Add(settle).Sub(now), d.firstCharge.Add(c.longest).Sub(now))
	if wait > 0 && (d.release.IsZero() || now.Before(d.release)) {
		return wait
	}
	delete(c.quotas, key)
	return 0
}
