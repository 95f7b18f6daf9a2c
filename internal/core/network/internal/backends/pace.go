package backends

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// Every write goes to every node's proxy. So a key rests after a write, and longer while writes keep
// coming: a lone change goes out at once, and those of a rollout share writes.
var rests = backoff.Doubling{First: 100 * time.Millisecond, Last: 500 * time.Millisecond}

// Pacer decides whether a woken key has work to do now. Handlers report to it before they wake a key.
type Pacer struct {
	env  *loop.Env
	keys reconcile.Memory[loop.Key, pace]
}

type pace struct {
	// due is when the oldest unpublished change should go out, and trigger when it happened. due is zero if there is none.
	due, trigger time.Time
	// heard and wrote are resourceVersions of the published objects. One in both is an echo of our own write.
	heard, wrote []string
	rest         time.Duration
	restsUntil   time.Time
}

// NewPacer returns a Pacer for one instance of a controller.
func NewPacer(env *loop.Env) *Pacer { return &Pacer{env: env} }

// update drops the state of a key that has nothing to publish, has heard nothing and is not resting after a write.
func (p *Pacer) update(key loop.Key, change func(*pace)) {
	if !p.env.Owns(key) {
		return
	}
	p.keys.Update(key, func(s *pace) bool {
		change(s)
		return !s.due.IsZero() || len(s.heard) > 0 || len(s.wrote) > 0
	})
}

// Changed notes that something which the key's objects are made from has changed. trigger is when, or zero.
func (p *Pacer) Changed(key loop.Key, trigger time.Time) { p.Hold(key, trigger, 0) }

// Hold is Changed for a change that waits for others to join it, for at most the period.
func (p *Pacer) Hold(key loop.Key, trigger time.Time, period time.Duration) {
	p.update(key, func(s *pace) { s.note(trigger, period) })
}

func (s *pace) note(trigger time.Time, hold time.Duration) {
	s.due, s.trigger = earlier(s.due, time.Now().Add(hold)), earlier(s.trigger, trigger)
}

// earlier takes zero for no time at all.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Heard notes a new version of one of the key's published objects. The key's own writes cause no work,
// even if a webhook has altered them.
func (p *Pacer) Heard(key loop.Key, resourceVersion string) {
	p.update(key, func(s *pace) { s.heard = append(s.heard, resourceVersion) })
}

// Publish brings a key's objects up to date, and returns the resourceVersions that it wrote. trigger is
// the time of the oldest change that is not published yet, or zero.
type Publish func(trigger time.Time) (wrote []string, err error)

// Sync calls publish if the key has work to do, unless the key is resting: then it wakes it later.
func (p *Pacer) Sync(key loop.Key, publish Publish) error {
	trigger, due := p.begin(key)
	if !due {
		return nil
	}
	var wrote []string
	start, done := time.Now(), false
	// Deferred, so that the work is still owed after a panic.
	defer p.update(key, func(s *pace) {
		s.wrote = wrote
		if !done {
			s.note(trigger, 0)
		}
		if len(wrote) > 0 {
			p.env.WakeAfter(key, s.startRest(time.Since(start)))
		}
	})
	wrote, err := publish(trigger)
	done = err == nil
	return err
}

// startRest follows a write. A key's state is dropped when a rest ends with nothing to do, so the rest
// grows only while writes follow each other.
func (s *pace) startRest(took time.Duration) time.Duration {
	s.rest = rests.Next(s.rest)
	rest := reconcile.StretchPause(s.rest, took)
	s.restsUntil = time.Now().Add(rest)
	return rest
}

func (p *Pacer) begin(key loop.Key) (trigger time.Time, due bool) {
	p.keys.Update(key, func(s *pace) bool {
		if left := max(time.Until(s.restsUntil), time.Until(s.due)); left > 0 {
			p.env.WakeAfter(key, left)
			return true
		}
		heardOthers := slices.ContainsFunc(s.heard, func(version string) bool { return !slices.Contains(s.wrote, version) })
		trigger, due = s.trigger, !s.due.IsZero() || heardOthers
		*s = pace{rest: s.rest}
		return due
	})
	return trigger, due
}

// Stamp records on an object that is about to be written when the change behind it happened. Proxies
// measure their lag from it, so a time that is not known is removed.
func Stamp(meta *metav1.ObjectMeta, trigger time.Time) {
	if trigger.IsZero() {
		delete(meta.Annotations, corev1.EndpointsLastChangeTriggerTime)
	} else {
		metav1.SetMetaDataAnnotation(meta, corev1.EndpointsLastChangeTriggerTime, trigger.UTC().Format(time.RFC3339Nano))
	}
}
