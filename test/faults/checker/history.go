package checker

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// history is what became of each object.
type history struct {
	requests []*request
	byUID    map[types.UID]*life
	// byResource is in the order in which the objects first showed.
	byResource map[string][]*life
}

// life is one object, from its creation to its removal.
type life struct {
	cluster, resource, namespace, name string
	uid                                types.UID
	// states are in the order of their versions.
	states  []state
	removed *span
	// doubts are the writes to it whose outcome the log does not have.
	doubts []span
}

// state is a version of an object, with the span of the write that made it.
type state struct {
	*object
	span
}

func newHistory(requests []*request) *history {
	h := &history{requests: requests, byUID: map[types.UID]*life{}, byResource: map[string][]*life{}}
	// Lists come last, to add only the versions that no write showed.
	for _, written := range []bool{true, false} {
		for _, r := range requests {
			if r.writes() == written {
				for _, o := range r.shown {
					h.note(r, o)
				}
			}
		}
	}
	for _, l := range h.byUID {
		slices.SortFunc(l.states, func(a, b state) int { return cmp.Compare(a.version(), b.version()) })
		known := &content{}
		var whole json.RawMessage
		for i, s := range l.states {
			known = cmp.Or(s.content, known)
			if !s.partial {
				whole = s.raw
			}
			l.states[i].object = &object{ObjectMeta: s.ObjectMeta, content: known, raw: whole}
		}
	}
	for _, r := range requests {
		if r.writes() && r.verb != "create" && !r.succeeded() && !r.refused() {
			for _, l := range h.named(r.cluster, r.resource, r.namespace, r.name) {
				l.doubts = append(l.doubts, r.span)
			}
		}
	}
	return h
}

func (h *history) note(r *request, o *object) {
	l := h.byUID[o.UID]
	if l == nil {
		l = &life{uid: o.UID, cluster: r.cluster, resource: r.resource, namespace: cmp.Or(o.Namespace, r.namespace), name: cmp.Or(o.Name, r.name)}
		h.byUID[o.UID] = l
		h.byResource[r.resource] = append(h.byResource[r.resource], l)
	}
	i := slices.IndexFunc(l.states, func(s state) bool { return s.version() == o.version() })
	switch {
	case r.writes() && o.removedBy(r.verb):
		l.removed = cmp.Or(l.removed, &r.span)
	case i >= 0 && r.ended.Before(l.states[i].ended):
		l.states[i].ended = r.ended
	case i < 0 && r.writes():
		l.states = append(l.states, state{o, r.span})
	case i < 0:
		l.states = append(l.states, state{o, span{ended: r.ended}})
	}
}

func (h *history) named(cluster, resource, namespace, name string) []*life {
	return filter(h.byResource[resource], func(l *life) bool { return l.cluster == cluster && l.namespace == namespace && l.name == name })
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, one := range all {
		if keep(one) {
			kept = append(kept, one)
		}
	}
	return kept
}

// reached returns the index of the last state that the object had certainly reached at the time, or -1.
func (l *life) reached(at time.Time) int {
	for i, s := range slices.Backward(l.states) {
		if !s.ended.After(at) {
			return i
		}
	}
	return -1
}

// from returns the states that the object may have been in, from the one at the index until the time. It returns
// none if the object may have been gone by then, or in a state that the log lacks.
func (l *life) from(first int, until time.Time) []state {
	if first < 0 {
		return nil
	}
	mayBeGone := l.removed != nil && !l.removed.began.After(until)
	inDoubt := slices.ContainsFunc(l.doubts, func(d span) bool { return !d.began.After(until) && !d.ended.Before(l.states[first].began) })
	if mayBeGone || inDoubt {
		return nil
	}
	last := first
	for i := first; i < len(l.states); i++ {
		if !l.states[i].began.After(until) {
			last = i
		}
	}
	return l.states[first : last+1]
}

// during returns the states that the object may have been in over the span, or none if it cannot be told.
func (l *life) during(s span) []state { return l.from(l.reached(s.began), s.ended) }

// surely reports whether the object certainly existed, and the condition held, throughout the span.
func (l *life) surely(s span, holds func(*object) bool) bool {
	states := l.during(s)
	return len(states) > 0 && !slices.ContainsFunc(states, func(s state) bool { return !holds(s.object) })
}

// maybe reports whether the object may have existed, and met the condition, at some moment of the span.
func (l *life) maybe(s span, holds func(*object) bool) bool {
	if l.removed != nil && l.removed.ended.Before(s.began) {
		return false
	}
	first := max(l.reached(s.began), 0)
	return slices.ContainsFunc(l.states[first:], func(st state) bool { return !st.began.After(s.ended) && holds(st.object) })
}

// unobserved returns the states whose spec a write may be acting on: any from the last that the status said was observed.
func (l *life) unobserved(write span) []state {
	var observed int64
	if i := l.reached(write.began); i >= 0 {
		observed = l.states[i].Status.ObservedGeneration
	}
	return filter(l.states, func(s state) bool { return s.Generation >= observed && !s.began.After(write.ended) })
}

// ever reports whether the object may have met the condition by the time.
func (l *life) ever(by time.Time, holds func(*object) bool) bool {
	return slices.ContainsFunc(l.states, func(s state) bool { return !s.began.After(by) && holds(s.object) })
}

func instant(t time.Time) span { return span{t, t} }

func (l *life) String() string { return l.resource + " " + l.namespace + "/" + l.name }

func (l *life) run() string { return RunName.FindString(l.namespace + "/" + l.name) }
