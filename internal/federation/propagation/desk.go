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
	given time.Time
	// err is why the order last failed, and gone says that a read has shown there to be no copy.
	err  error
	gone bool
	// accepted is the last copy that was known to be right.
	accepted acceptance
	// untried means that the object has just been placed in the member, and nothing has been sent there.
	untried bool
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
			*e = errand{order: o, given: time.Now(), accepted: e.accepted, untried: e.untried}
		}
	})
}

// holds reports whether the member's copy, which may be nil, is as wanted.
func (d *desk) holds(key loop.Key, member string, have, want *kinds.Object) bool {
	if have == nil {
		return false
	}
	now, holds := accept(have, want), false
	d.update(key, member, func(e *errand) {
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
