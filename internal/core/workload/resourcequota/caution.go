package resourcequota

import (
	"time"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// settle is how long after a charge its object is taken to be in the cache, or never to come.
const settle = 5 * time.Second

// caution says when a quota's figures may be lowered. Admission charges a quota before the object exists,
// so a recount just after a charge would hand the same room out twice. Figures therefore fall when
// something has been released, or once charges have paused, which refunds creates that failed.
type caution struct {
	// longest is how long charges can put a full recount off.
	longest time.Duration

	quotas reconcile.Memory[loop.Key, doubt]
}

type doubt struct {
	firstCharge, lastCharge time.Time
	// release is the first time, past or to come, at which something stops being used. It may be zero.
	release time.Time
}

// charged notes a change to the quota's status.
func (c *caution) charged(key loop.Key, now time.Time) {
	c.quotas.Update(key, func(d *doubt) bool {
		d.lastCharge = now
		if d.firstCharge.IsZero() {
			d.firstCharge = now
		}
		return true
	})
}

// released makes the quota's first recount from that time on a full one.
func (c *caution) released(key loop.Key, at time.Time) {
	c.quotas.Update(key, func(d *doubt) bool {
		if d.release.IsZero() || at.Before(d.release) {
			d.release = at
		}
		return true
	})
}

// take returns how long until a recount may be full. If that is zero, the caller makes one.
func (c *caution) take(key loop.Key, now time.Time) (wait time.Duration) {
	c.quotas.Update(key, func(d *doubt) bool {
		released := !d.release.IsZero() && !now.Before(d.release)
		if !released {
			wait = max(0, min(d.lastCharge.Add(settle).Sub(now), d.firstCharge.Add(c.longest).Sub(now)))
		}
		return wait > 0
	})
	return wait
}
