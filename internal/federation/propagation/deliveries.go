package propagation

import (
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

// desiredState is what a member is to hold of an object. It is replaced, never changed.
type desiredState struct {
	// copy is nil if the member is to hold none.
	copy *kinds.Object
	// adopt allows taking over an object of the member's own.
	adopt bool
	// scaled leaves the replicas of a running copy to the member's autoscaler.
	scaled bool
	// blind means that the replicas were planned without sight of a copy. If there is one, it keeps any more that it has.
	blind bool
	// only, unless nil, has the only fields of the spec to write. copy is then the member's, as it was seen.
	only map[string]any
	// departure is zero unless the copy is to go by a change of placement.
	departure departure
}

// equal is false if other is nil.
func (d *desiredState) equal(other *desiredState) bool {
	if other == nil {
		return false
	}
	if d.copy == nil || other.copy == nil {
		return d.copy == other.copy && d.departure == other.departure
	}
	sameManner := d.adopt == other.adopt && d.scaled == other.scaled && d.blind == other.blind
	return sameManner && maps.Equal(d.only, other.only) && version(d.copy) == version(other.copy)
}

// version identifies the content of a copy that has its digest.
func version(c *kinds.Object) string {
	return fmt.Sprint(digestOf(c), "/", kinds.Int(c, "spec", "replicas"), "/", c.GetAnnotations()[kinds.StampAnnotation])
}

func digestOf(c *kinds.Object) string { return c.GetAnnotations()[kinds.DigestAnnotation] }

// delivery is the state of the work on one object in one member.
type delivery struct {
	attempt
	// accepted is the last copy that was known to be right.
	accepted comparison
	// compared is the last comparison, and comparedVersion the resourceVersion of the member's copy in it.
	// They spare comparing the same two objects again.
	compared        comparison
	comparedVersion string
	// untried means that the object has just been placed in the member, and nothing has been sent there.
	untried  bool
	leftover leftover
	// unservedSince is since when a Service has had a ready endpoint only in other members, or zero.
	unservedSince time.Time
	// adoptable is the member's own workload, and reduction what was last taken from its copy.
	adoptable adoptable
	reduction reduction
	// writing means that an apply is in flight, and written is the copy that the last one left.
	writing bool
	written generation
	// ownScaler is zero unless the member scales the copy itself.
	ownScaler ownScaler
}

// generation identifies one spec of one copy.
type generation struct {
	uid        types.UID
	generation int64
}

// attempt is the part of a delivery that starts afresh with each desired state.
type attempt struct {
	// desired is nil while there is nothing to do.
	desired *desiredState
	// queued is when the desired state was set, and sent when the member's sync first acted on it.
	queued, sent time.Time
	// err is why the last try failed.
	err error
	// gone means that a live read has shown that there is no copy.
	gone bool
	// inUse means that a live read has shown pods that use a copy which is to leave.
	inUse bool
}

// overdueAt returns from when the attempt's delay is worth reporting. A queued attempt is not overdue while the
// member's queue advances. lastProgress is when it last did. The allowance grows with the wait, so that a long queue
// causes few wake-ups.
func (a attempt) overdueAt(lastProgress time.Time) time.Time {
	switch {
	case !a.sent.IsZero():
		return a.sent.Add(reportDelay)
	case lastProgress.Before(a.queued):
		return a.queued.Add(reportDelay)
	}
	return lastProgress.Add(max(reportDelay, lastProgress.Sub(a.queued)))
}

// comparison sums up how a member's copy relates to the desired one. Keeping the comparison that followed an apply
// tells later drift from the member's defaults and mutating webhooks, which no apply would undo.
type comparison struct {
	// version is the desired copy's, and fingerprint that of the member's.
	version, fingerprint string
	// altered means that the member's copy does not contain the desired one.
	altered bool
}

func compare(have, want *kinds.Object) comparison {
	c := comparison{version: version(want), fingerprint: kinds.Fingerprint(have), altered: !kinds.Contains(have.Object, want.Object)}
	if c.altered {
		// What was altered may be among the things that the fingerprint leaves out.
		c.fingerprint += fmt.Sprint(have.GetLabels(), have.GetAnnotations(), version(have))
	}
	return c
}

// deliveries holds what the hub's sync of an object and its members' syncs share. Its keys are the hub's.
type deliveries struct {
	objects reconcile.Memory[loop.Key, *objectDeliveries]
}

type objectDeliveries struct {
	uid      types.UID
	byMember map[string]delivery
	// versions are the contents that have been read or stored. One that is not stored has nil.
	versions map[string]stages.Content
	// stages is the state that was last stored on the object.
	stages stages.State
}

// track starts to keep the object's deliveries, and drops those of an earlier object of the name.
func (ds *deliveries) track(key loop.Key, uid types.UID) {
	ds.objects.Update(key, func(object **objectDeliveries) bool {
		if *object == nil || (*object).uid != uid {
			*object = &objectDeliveries{uid: uid, byMember: map[string]delivery{}, versions: map[string]stages.Content{}}
		}
		return true
	})
}

func (ds *deliveries) forget(key loop.Key) { ds.objects.Delete(key) }

// ifTracked calls use under the lock, if the object is tracked.
func (ds *deliveries) ifTracked(key loop.Key, use func(*objectDeliveries)) {
	ds.objects.Update(key, func(object **objectDeliveries) bool {
		if *object == nil {
			return false
		}
		use(*object)
		return true
	})
}

func (ds *deliveries) get(key loop.Key, member string) (d delivery) {
	ds.ifTracked(key, func(object *objectDeliveries) { d = object.byMember[member] })
	return d
}

// update changes the member's delivery and returns the result, which is zero if the object is not tracked.
func (ds *deliveries) update(key loop.Key, member string, change func(*delivery)) (d delivery) {
	ds.ifTracked(key, func(object *objectDeliveries) {
		d = object.byMember[member]
		change(&d)
		object.byMember[member] = d
	})
	return d
}

// setDesired starts a new attempt, unless one for an equal state is under way. nil leaves the member alone.
func (ds *deliveries) setDesired(key loop.Key, member string, desired *desiredState) delivery {
	return ds.update(key, member, func(d *delivery) {
		if desired == nil || !desired.equal(d.desired) {
			d.attempt = attempt{desired: desired, queued: time.Now()}
		}
	})
}

// upToDate reports whether the member's copy, which may be nil, is as wanted.
func (ds *deliveries) upToDate(key loop.Key, member string, have, want *kinds.Object) (upToDate bool) {
	if have == nil {
		return false
	}
	last := ds.get(key, member)
	current := last.compared
	if last.comparedVersion != have.GetResourceVersion() || current.version != version(want) {
		current = compare(have, want)
	}
	ds.update(key, member, func(d *delivery) {
		d.compared = current
		d.comparedVersion = have.GetResourceVersion()
		if d.accepted.version != current.version && !current.altered {
			d.accepted = current
		}
		upToDate = d.accepted == current
	})
	return upToDate
}

// beginWrite notes that an apply is in flight, unless the hub's sync has called it off.
func (s memberSync) beginWrite(desired *desiredState) bool {
	return s.deliveries.update(s.key, s.member.Name, func(d *delivery) { d.writing = d.desired == desired }).writing
}

// endWrite notes what the apply left, which is nil if it failed.
func (s memberSync) endWrite(stored, want *kinds.Object) {
	s.update(func(d *delivery) {
		d.writing = false
		if stored != nil {
			d.accepted = compare(stored, want)
			d.written = generation{stored.GetUID(), stored.GetGeneration()}
		}
	})
	if stored != nil {
		// The member's watch may have shown the write already, and will not if it changed nothing.
		s.env.WakeAfter(s.key, batchDelay)
	}
}
