package reconcile

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Watch is a loop.Dynamic, or a controller's own type around one. Stop must not block.
type Watch interface{ Stop() }

// WatchSet holds the watches that a controller starts while it runs. It keeps one watch for each ID, for as long as
// that watch has a user. A user is usually the key that reads the watch. The zero value is empty and ready for
// concurrent use.
type WatchSet[ID, User comparable, W Watch] struct {
	mu      sync.Mutex
	watches map[ID]W
	users   map[ID]sets.Set[User]
	used    map[User]sets.Set[ID]
}

// Use returns the ID's watch, and keeps it running for the user. If there is none yet, it calls start, which must
// neither block nor use the set. The new watch's callbacks may use the set, and then find the watch and its user.
func (s *WatchSet[ID, User, W]) Use(user User, id ID, start func() W) W {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches == nil {
		s.watches = map[ID]W{}
		s.users = map[ID]sets.Set[User]{}
		s.used = map[User]sets.Set[ID]{}
	}
	if _, running := s.watches[id]; !running {
		s.watches[id] = start()
		s.users[id] = sets.New[User]()
	}
	if s.used[user] == nil {
		s.used[user] = sets.New[ID]()
	}
	s.users[id].Insert(user)
	s.used[user].Insert(id)
	return s.watches[id]
}

// KeepOnly ends the user's use of every watch but these. It stops the watches that are left without a user, and
// returns them.
func (s *WatchSet[ID, User, W]) KeepOnly(user User, ids ...ID) (stopped []W) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.used[user].Difference(sets.New(ids...)) {
		s.used[user].Delete(id)
		s.users[id].Delete(user)
		if len(s.users[id]) > 0 {
			continue
		}
		s.watches[id].Stop()
		stopped = append(stopped, s.watches[id])
		delete(s.watches, id)
		delete(s.users, id)
	}
	if len(s.used[user]) == 0 {
		delete(s.used, user)
	}
	return stopped
}

// Release ends the user's use of every watch, as KeepOnly does.
func (s *WatchSet[ID, User, W]) Release(user User) (stopped []W) { return s.KeepOnly(user) }

// UsedBy returns the watches that the user keeps running, in no order.
func (s *WatchSet[ID, User, W]) UsedBy(user User) []W {
	s.mu.Lock()
	defer s.mu.Unlock()
	var watches []W
	for id := range s.used[user] {
		watches = append(watches, s.watches[id])
	}
	return watches
}

// All returns the running watches, in no order.
func (s *WatchSet[ID, User, W]) All() []W {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.watches))
}

// EachUser calls visit with every user of the ID's watch, as to wake them when the watch has filled or failed.
func (s *WatchSet[ID, User, W]) EachUser(id ID, visit func(User)) {
	s.mu.Lock()
	users := s.users[id].UnsortedList()
	s.mu.Unlock()
	for _, user := range users {
		visit(user)
	}
}
