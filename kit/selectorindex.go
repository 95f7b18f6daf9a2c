package kit

import (
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// SelectorIndex finds the selectors that match a set of labels without trying them all, as when a
// pod's change has to wake the Services that select it. The zero value is ready for concurrent use.
type SelectorIndex struct {
	mu      sync.RWMutex
	filed   map[types.NamespacedName][]shelf
	shelves map[shelf]map[string]labels.Selector
}

// shelf holds selectors that demand one label. Those that demand no label's value share the shelf with no key.
type shelf struct{ namespace, key, value string }

// Set files the named object's selector, in place of any that it had.
func (ix *SelectorIndex) Set(namespace, name string, selector labels.Selector) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.remove(namespace, name)
	requirements, selects := selector.Requirements()
	if !selects {
		return
	}
	if ix.filed == nil {
		ix.filed, ix.shelves = map[types.NamespacedName][]shelf{}, map[shelf]map[string]labels.Selector{}
	}
	// Any demanded label would do. The least crowded keeps a label that all selectors share from becoming a scan.
	best, crowd := []shelf{{namespace: namespace}}, -1
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		var shelves []shelf
		size := 0
		for value := range r.Values() {
			shelves = append(shelves, shelf{namespace, r.Key(), value})
			size += len(ix.shelves[shelf{namespace, r.Key(), value}])
		}
		if crowd < 0 || size < crowd {
			best, crowd = shelves, size
		}
	}
	ix.filed[types.NamespacedName{Namespace: namespace, Name: name}] = best
	for _, s := range best {
		if ix.shelves[s] == nil {
			ix.shelves[s] = map[string]labels.Selector{}
		}
		ix.shelves[s][name] = selector
	}
}

// Delete forgets the named object's selector.
func (ix *SelectorIndex) Delete(namespace, name string) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.remove(namespace, name)
}

func (ix *SelectorIndex) remove(namespace, name string) {
	id := types.NamespacedName{Namespace: namespace, Name: name}
	for _, s := range ix.filed[id] {
		if delete(ix.shelves[s], name); len(ix.shelves[s]) == 0 {
			delete(ix.shelves, s)
		}
	}
	delete(ix.filed, id)
}

// Match returns, in no order, the names in the namespace whose selectors match the labels.
func (ix *SelectorIndex) Match(namespace string, set map[string]string) []string {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	var names []string
	try := func(s shelf) {
		for name, selector := range ix.shelves[s] {
			if selector.Matches(labels.Set(set)) {
				names = append(names, name)
			}
		}
	}
	try(shelf{namespace: namespace})
	for key, value := range set {
		if key != "" {
			try(shelf{namespace, key, value})
		}
	}
	return names
}
