package cache

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

func pod(uid types.UID, version int, edits ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p", UID: uid, ResourceVersion: strconv.Itoa(version), Labels: map[string]string{"in": "yes"}}}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func terminating(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }
func held(p *corev1.Pod)        { p.Finalizers = []string{"a/b"} }
func unselected(p *corev1.Pod)  { p.Labels = nil }

func TestAnExpectationIsMetByItsLastEventAndNoEarlier(t *testing.T) {
	// An event is the object to store, or for a deletion its version.
	show := func(s *Store, event any) {
		if p, ok := event.(*corev1.Pod); ok {
			s.apply(nameOf(p), p, kind.Version(p.ResourceVersion))
		} else {
			s.apply(name{"ns", "p"}, nil, uint64(event.(int)))
		}
	}
	tests := []struct {
		name   string
		cached *corev1.Pod
		expect func(*Store) Expectation
		events []any
	}{
		{"an update", pod("a", 1), func(s *Store) Expectation { return s.Written(pod("a", 10)) }, []any{pod("a", 9), pod("a", 10)}},
		{"an update that changed nothing", pod("a", 1), func(s *Store) Expectation { return s.Written(pod("a", 1)) }, nil},
		{"a write that the watch never shows", nil, func(s *Store) Expectation { return s.Written(pod("a", 5, unselected)) }, nil},
		{"a write that takes the object out of the watch", pod("a", 1), func(s *Store) Expectation { return s.Written(pod("a", 5, unselected)) }, []any{pod("a", 2), 3}},
		{"the last finalizer", pod("a", 1, terminating, held), func(s *Store) Expectation { return s.Written(pod("a", 1, terminating)) }, []any{2}},
		{"a graceful delete", pod("a", 1), func(s *Store) Expectation { return s.Deleted(pod("a", 1)) }, []any{pod("a", 2), pod("a", 3, terminating)}},
		{"a delete, then a namesake", pod("a", 1), func(s *Store) Expectation { return s.Deleted(pod("a", 1)) }, []any{pod("b", 3)}},
		{"a delete of what is not shown yet", nil, func(s *Store) Expectation { return s.Deleted(pod("a", 4)) }, []any{pod("a", 4), 5}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := newStore(nil, kind.Pod.Only(kind.Scope{Labels: "in"}).Source())
			if tt.cached != nil {
				show(s, tt.cached)
			}
			met := false
			s.Await(t.Context(), func() { met = true }, tt.expect(s))
			for i, event := range tt.events {
				if met {
					t.Fatalf("met before event %d", i)
				}
				show(s, event)
			}
			if !met {
				t.Error("not met")
			}
		})
	}
}

func TestProofReleasesOnlyThoseWhoAskedBeforeIt(t *testing.T) {
	s := newStore(nil, kind.Pod.Source())
	var early, late bool
	s.Await(t.Context(), func() { early = true }, Expectation{}, s.Written(pod("a", 99)))
	mark, wanted := s.mark()
	s.Await(t.Context(), func() { late = true }, Expectation{})
	if s.proveCurrent(mark); !wanted || !early || late {
		t.Errorf("wanted %v, early %v, late %v", wanted, early, late)
	}
}

func TestAListTellsANamesakeFromAnUpdate(t *testing.T) {
	s := newStore(nil, kind.Pod.Source())
	s.apply(name{"ns", "p"}, pod("old", 1), 1)
	var heard []string
	s.Subscribe(t.Context(), func(old, current kind.Object, replay bool) {
		heard = append(heard, fmt.Sprint(old != nil, current != nil, replay))
	})
	s.replace(map[name]kind.Object{{"ns", "p"}: pod("new", 5)}, 5)
	if want := []string{"false true true", "true false false", "false true false"}; !slices.Equal(heard, want) {
		t.Errorf("heard %q, want %q", heard, want)
	}
}

func TestIndexesAgreeWithAScan(t *testing.T) {
	selectors := []string{"", "a=1", "a=1,b=2", "a in (0,2),b", "a!=1", "!b,a=0", "c=1"}
	for seed := range uint64(50) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := newStore(nil, kind.Pod.Source())
		view := NewView[*corev1.Pod](s)
		for version := range 200 {
			p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: strconv.Itoa(r.IntN(2)), Name: strconv.Itoa(r.IntN(15)), Labels: map[string]string{}}}
			for _, key := range []string{"a", "b"}[:r.IntN(3)] {
				p.Labels[key] = strconv.Itoa(r.IntN(3))
			}
			if r.IntN(2) == 0 {
				p.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(strconv.Itoa(r.IntN(2))), Controller: new(true)}}
			}
			if r.IntN(4) == 0 {
				s.apply(nameOf(p), nil, uint64(version))
			} else {
				s.apply(nameOf(p), p, uint64(version))
			}
			selector, _ := labels.Parse(selectors[r.IntN(len(selectors))])
			owner := &metav1.ObjectMeta{Namespace: "0", UID: "1"}
			matches := func(p *corev1.Pod) bool { return selector.Matches(labels.Set(p.Labels)) }
			same := func(what string, got []*corev1.Pod, keep func(*corev1.Pod) bool) {
				want := slices.DeleteFunc(view.In("0"), func(p *corev1.Pod) bool { return !keep(p) })
				if len(got) != len(want) || slices.ContainsFunc(want, func(p *corev1.Pod) bool { return !slices.Contains(got, p) }) {
					t.Fatalf("seed %d: %s(%v) found %d pods, a scan %d", seed, what, selector, len(got), len(want))
				}
			}
			same("Select", view.Select("0", selector), matches)
			same("Claimable", view.Claimable(owner, selector), func(p *corev1.Pod) bool {
				return metav1.IsControlledBy(p, owner) || p.OwnerReferences == nil && matches(p)
			})
		}
	}
}
