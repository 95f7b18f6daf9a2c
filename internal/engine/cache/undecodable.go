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
	for n, u := range s.undecodable {
		causes = append(causes, path.Join(n.namespace, n.name)+": "+u.Cause.Error())
	}
	slices.Sort(causes)
	if more := len(causes) - undecodablesNamed; more > 0 {
		causes = append(causes[:undecodablesNamed], fmt.Sprintf("%d more", more))
	}
	return fmt.Errorf("cannot decode %s", strings.Join(causes, "; "))
}

// Undecodable returns the metadata of the objects whose present version cannot be decoded.
func (v View[T]) Undecodable() []kind.Object {
	if v.store == nil {
		return nil
	}
	v.store.mu.RLock()
	defer v.store.mu.RUnlock()
	var found []kind.Object
	for _, u := range v.store.undecodable {
		found = append(found, u)
	}
	return found
}

// Missing returns the metadata of the objects that exist, but that the view lacks since no version could be decoded.
func (v View[T]) Missing() []kind.Object {
	return slices.DeleteFunc(v.Undecodable(), func(obj kind.Object) bool {
		cached := v.store.get(nameOf(obj))
		return cached != nil && cached.GetUID() == obj.GetUID()
	})
}

// lastDecoded returns the cached version of an object that cannot be decoded, or nil.
func (f *follower) lastDecoded(u *wire.Undecodable) kind.Object {
	if cached := f.get(nameOf(u)); cached != nil && cached.GetUID() == u.UID {
		return cached
	}
	return nil
}

// noteDecoding records that an object cannot be decoded or, given nil, that it can or is gone.
func (f *follower) noteDecoding(n name, u *wire.Undecodable) {
	if u == nil && f.undecodable[n] == nil {
		return
	}
	f.mu.Lock()
	if u == nil {
		delete(f.undecodable, n)
	} else {
		f.undecodable[n] = u
	}
	f.mu.Unlock()
	f.notify()
}

func (f *follower) setUndecodable(all map[name]*wire.Undecodable) {
	if maps.Equal(all, f.undecodable) {
		return
	}
	f.mu.Lock()
	f.undecodable = all
	f.mu.Unlock()
	f.notify()
}
