package propagation

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// order is what a member is to hold. It does not change once it is given.
type order struct {
	// want is nil for no copy.
	want  *kinds.Object
	adopt bool
	// scaled leaves the replicas of a running copy to the member's autoscaler.
	scaled bool
}

func (o *order) same(other *order) bool {
	if other == nil || o.want == nil || other.want == nil {
		return other != nil && o.want == other.want
	}
	return o.adopt == other.adopt && o.scaled == other.scaled && version(o.want) == version(other.want)
}

// version identifies a sealed copy.
func version(want *kinds.Object) string {
	return fmt.Sprint(want.GetAnnotations()[kinds.DigestAnnotation], "/", kinds.Int(want, "spec", "replicas"))
}

// errand is the work on one object in one member.
type errand struct {
	// order is nil while there is nothing to do.
	order *order
	// given is when the order was, and begun when it was first sent.
	given, begun time.Time
	// err is why the order last failed, and gone says that a read has shown there to be no copy.
	err  error
	gone bool
	// accepted is the last copy that was known to be right.
	accepted acceptance
	// checked spares comparing the same copy with the same version again.
	checked check
	// untried means that the object has just been placed in the member, and nothing has been sent there.
	untried  bool
	leftover leftover
}

type check struct {
	resourceVersion string
	found           acceptance
}

// overdue returns from when the errand is worth a report. One that is still in line is not while the line moves, which
// it last did at moved. The allowance grows with the wait, so that a long line causes few wake-ups.
func (e errand) overdue(moved time.Time) time.Time {
	switch {
	case !e.begun.IsZero():
		return e.begun.Add(patience)
	case moved.Before(e.given):
		return e.given.Add(patience)
	}
	return moved.Add(max(patience, moved.Sub(e.given)))
}

// acceptance lets drift be told from a member's defaults and mutating webhooks, which no apply would undo.
type acceptance struct {
	version, fingerprint string
	// altered means that the member changed what it was given.
	altered bool
}

// desk holds what passes between the syncs of an object. All of it can be rebuilt.
type desk struct {
	mu    sync.Mutex
	files map[loop.Key]*file
}

type file struct {
	uid     types.UID
	errands map[string]*errand
	warned  sets.Set[warning]
}

// open starts the object's file, and drops that of an earlier object of the name.
func (d *desk) open(key loop.Key, uid types.UID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files == nil {
		d.files = map[loop.Key]*file{}
	}
	if f := d.files[key]; f == nil || f.uid != uid {
		d.files[key] = &file{uid: uid, errands: map[string]*errand{}}
	}
}

func (d *desk) forget(key loop.Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.files, key)
}

// edit calls change, if the object has a file.
func (d *desk) edit(key loop.Key, change func(*file)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.files[key]; f != nil {
		change(f)
	}
}

func (d *desk) errand(key loop.Key, member string) (e errand) {
	d.edit(key, func(f *file) {
		if found := f.errands[member]; found != nil {
			e = *found
		}
	})
	return e
}

func (d *desk) update(key loop.Key, member string, change func(*errand)) (result errand) {
	d.edit(key, func(f *file) {
		if f.errands[member] == nil {
			f.errands[member] = &errand{}
		}
		change(f.errands[member])
		result = *f.errands[member]
	})
	return result
}

// give replaces the member's order; nil withdraws it. What became of the same order before still holds.
func (d *desk) give(key loop.Key, member string, o *order) errand {
	return d.update(key, member, func(e *errand) {
		if o == nil || !o.same(e.order) {
			*e = errand{order: o, given: time.Now(), accepted: e.accepted, checked: e.checked, untried: e.untried, leftover: e.leftover}
		}
	})
}

// holds reports whether the member's copy, which may be nil, is as wanted.
func (d *desk) holds(key loop.Key, member string, have, want *kinds.Object) bool {
	if have == nil {
		return false
	}
	last, holds := d.errand(key, member).checked, false
	now := last.found
	if last.resourceVersion != have.GetResourceVersion() || now.version != version(want) {
		now = accept(have, want)
	}
	d.update(key, member, func(e *errand) {
		e.checked = check{have.GetResourceVersion(), now}
		if e.accepted.version != now.version && !now.altered {
			e.accepted = now
		}
		holds = e.accepted == now
	})
	return holds
}

func accept(have, want *kinds.Object) acceptance {
	a := acceptance{version: version(want), fingerprint: kinds.Fingerprint(have), altered: !kinds.Contains(have.Object, want.Object)}
	if a.altered {
		// What was altered may be among the things that the fingerprint leaves out.
		a.fingerprint += fmt.Sprint(have.GetLabels(), have.GetAnnotations(), version(have))
	}
	return a
}
