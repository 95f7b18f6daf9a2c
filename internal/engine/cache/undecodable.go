package cache

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// undecodablesNamed bounds the objects that one message names.
const undecodablesNamed = 3

// Undecodable names the objects whose present version cannot be decoded, and is nil if there are none.
// The store holds the last version of each that could be, if it has seen one.
func (s *Store) Undecodable() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.undecodable) == 0 {
		return nil
	}
	var causes []string
	for n, cause := range s.undecodable {
		causes = append(causes, path.Join(n.namespace, n.name)+": "+cause)
	}
	slices.Sort(causes)
	if more := len(causes) - undecodablesNamed; more > 0 {
		causes = append(causes[:undecodablesNamed], fmt.Sprintf("%d more", more))
	}
	return fmt.Errorf("cannot decode %s", strings.Join(causes, "; "))
}

// lastDecoded returns the cached version of an object that cannot be decoded, or nil.
func (f *follower) lastDecoded(u *wire.Undecodable) kind.Object {
	if cached := f.get(nameOf(u)); cached != nil && cached.GetUID() == u.UID {
		return cached
	}
	return nil
}

// noteDecoding records why an object cannot be decoded or, given nil, that it can or is gone.
func (f *follower) noteDecoding(n name, cause error) {
	if _, failed := f.undecodable[n]; !failed && cause == nil {
		return
	}
	f.mu.Lock()
	if cause == nil {
		delete(f.undecodable, n)
	} else {
		f.undecodable[n] = cause.Error()
	}
	f.mu.Unlock()
	f.notify()
}

func (f *follower) replaceUndecodable(causes map[name]string) {
	if maps.Equal(causes, f.undecodable) {
		return
	}
	f.mu.Lock()
	f.undecodable = causes
	f.mu.Unlock()
	f.notify()
}
