package reconcile

import (
	"maps"
	"sync"
)

// Memory holds what a controller carries from one sync of a key to the next. The zero value is empty and ready for
// concurrent use. It guards the map, not what a value points to.
//
// A key is never synced twice at once, so Get and then Set is enough for a value that only its key's syncs change.
// Use Update where a handler changes it too.
type Memory[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

// Get returns the key's value, or the zero value.
func (m *Memory[K, V]) Get(key K) V {
	value, _ := m.Lookup(key)
	return value
}

// Lookup returns the key's value, and whether there is one.
func (m *Memory[K, V]) Lookup(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, found := m.values[key]
	return value, found
}

// Set remembers the value.
func (m *Memory[K, V]) Set(key K, value V) { m.SetOrDelete(key, value, true) }

// SetOrDelete remembers the value if keep is true, and otherwise forgets the key.
func (m *Memory[K, V]) SetOrDelete(key K, value V, keep bool) {
	m.Update(key, func(old *V) bool {
		*old = value
		return keep
	})
}

// Delete forgets the key, and reports whether it had a value.
func (m *Memory[K, V]) Delete(key K) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, found := m.values[key]
	delete(m.values, key)
	return found
}

// Update lets change alter the key's value, or the zero value, in one step, and returns the result. The key is
// forgotten unless change says to keep it. change must neither block nor use the Memory.
func (m *Memory[K, V]) Update(key K, change func(value *V) (keep bool)) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	value := m.values[key]
	if !change(&value) {
		delete(m.values, key)
		return value
	}
	if m.values == nil {
		m.values = map[K]V{}
	}
	m.values[key] = value
	return value
}

// GetOrSet returns the key's value. If there is none, it first remembers this one.
func (m *Memory[K, V]) GetOrSet(key K, value V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old, found := m.values[key]; found {
		return old
	}
	if m.values == nil {
		m.values = map[K]V{}
	}
	m.values[key] = value
	return value
}

// All returns a copy of the map.
func (m *Memory[K, V]) All() map[K]V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.values)
}
