package cache

import "github.com/flyball-io/flyball/internal/engine/kind"

// indexID names an index by exactly one of its fields.
type indexID struct {
	custom     any // an *Index[T]
	label      string
	controller bool
}

type index struct {
	// file returns the values under which an object is filed.
	file    func(kind.Object) []string
	objects map[string]map[kind.Object]struct{}
}

// index returns the index, building it if this is its first use. Reading it needs mu.
func (s *Store) index(id indexID, file func(kind.Object) []string) *index {
	s.mu.RLock()
	ix := s.indexes[id]
	s.mu.RUnlock()
	if ix != nil {
		return ix
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.indexes[id] == nil {
		ix = &index{file: file, objects: map[string]map[kind.Object]struct{}{}}
		for _, objects := range s.objects {
			for _, obj := range objects {
				ix.add(obj)
			}
		}
		s.indexes[id] = ix
	}
	return s.indexes[id]
}

func (s *Store) countIndexed(id indexID, file func(kind.Object) []string, value string) int {
	ix := s.index(id, file)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(ix.objects[value])
}

func (ix *index) add(obj kind.Object) {
	if obj == nil {
		return
	}
	for _, value := range ix.file(obj) {
		if ix.objects[value] == nil {
			ix.objects[value] = map[kind.Object]struct{}{}
		}
		ix.objects[value][obj] = struct{}{}
	}
}

func (ix *index) remove(obj kind.Object) {
	if obj == nil {
		return
	}
	for _, value := range ix.file(obj) {
		delete(ix.objects[value], obj)
		if len(ix.objects[value]) == 0 {
			delete(ix.objects, value)
		}
	}
}
