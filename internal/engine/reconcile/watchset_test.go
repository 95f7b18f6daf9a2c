package reconcile_test

import (
	"math/rand/v2"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

type countedWatch struct{ id, stops int }

func (w *countedWatch) Stop() { w.stops++ }

func TestAWatchRunsExactlyWhileItHasAUser(t *testing.T) {
	const ids, users = 5, 3
	random := rand.New(rand.NewPCG(1, 2))
	var set reconcile.WatchSet[int, int, *countedWatch]
	var started []*countedWatch
	reported := sets.New[*countedWatch]()
	var uses [users][ids]bool
	for step := range 2000 {
		user, id := random.IntN(users), random.IntN(ids)
		switch random.IntN(4) {
		case 0:
			reported.Insert(set.Release(user)...)
			uses[user] = [ids]bool{}
		case 1:
			reported.Insert(set.KeepOnly(user, id)...)
			kept := uses[user][id]
			uses[user] = [ids]bool{}
			uses[user][id] = kept
		default:
			w := set.Use(user, id, func() *countedWatch {
				started = append(started, &countedWatch{id: id})
				return started[len(started)-1]
			})
			if w.id != id || w.stops > 0 {
				t.Fatalf("step %d: Use of %d gave %+v", step, id, w)
			}
			uses[user][id] = true
		}

		running := map[int]*countedWatch{}
		for _, w := range started {
			if w.stops > 1 || reported.Has(w) != (w.stops == 1) {
				t.Fatalf("step %d: watch %+v, reported as stopped: %t", step, w, reported.Has(w))
			}
			if w.stops == 0 && running[w.id] != nil {
				t.Fatalf("step %d: two watches of %d", step, w.id)
			}
			if w.stops == 0 {
				running[w.id] = w
			}
		}
		if got := len(set.All()); got != len(running) {
			t.Fatalf("step %d: All has %d watches, and %d run", step, got, len(running))
		}
		for id := range ids {
			got, want := sets.New[int](), sets.New[int]()
			set.EachUser(id, func(user int) { got.Insert(user) })
			for user := range users {
				if uses[user][id] {
					want.Insert(user)
				}
				if sets.New(set.UsedBy(user)...).Has(running[id]) != uses[user][id] {
					t.Fatalf("step %d: UsedBy(%d) is wrong about %d", step, user, id)
				}
			}
			if !got.Equal(want) || (running[id] != nil) != (len(want) > 0) {
				t.Fatalf("step %d: %d has the watch %+v and the users %v, want %v", step, id, running[id], got, want)
			}
		}
	}
}

// A watch may fill before Use has returned. Its first user would sleep for ever if the callback missed it.
func TestAnEarlyCallbackFindsTheFirstUser(t *testing.T) {
	var set reconcile.WatchSet[string, string, *countedWatch]
	found := make(chan []string)
	set.Use("quota", "widgets", func() *countedWatch {
		calling := make(chan struct{})
		go func() {
			close(calling)
			var users []string
			set.EachUser("widgets", func(user string) { users = append(users, user) })
			found <- users
		}()
		<-calling
		return &countedWatch{}
	})
	if users := <-found; len(users) != 1 || users[0] != "quota" {
		t.Errorf("the callback found the users %q", users)
	}
}
