package kit

import (
	"math"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// SelectorIndex finds the selectors that match a set of labels without trying them all, as when a
// pod's change has to wake the Services that select it. The zero value is ready for concurrent use.
type SelectorIndex struct {
	mu      sync.RWMutex
	keysOf  map[types.NamespacedName][]labelKey
	byLabel map[labelKey]map[string]labels.Selector
}

// labelKey is a label that selectors require, within a namespace. Selectors that require no label's value are
// indexed under the empty key.
type labelKey struct{ namespace, key, value string }

// Set indexes the named object's selector, in place of any that it had.
func (ix *SelectorIndex) Set(namespace, name string, selector labels.Selector) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.remove(namespace, name)
	requirements, selects := selector.Requirements()
	if !selects {
		return
	}
	if ix.keysOf == nil {
		ix.keysOf = map[types.NamespacedName][]labelKey{}
		ix.byLabel = map[labelKey]map[string]labels.Selector{}
	}
	keys := ix.rarestLabel(namespace, requirements)
	ix.keysOf[types.NamespacedName{Namespace: namespace, Name: name}] = keys
	for _, key := range keys {
		if ix.byLabel[key] == nil {
			ix.byLabel[key] = map[string]labels.Selector{}
		}
		ix.byLabel[key][name] = selector
	}
}

// rarestLabel returns a key for each allowed value of one required label. Any required label would do. Taking the
// one with the fewest selectors keeps a label that all selectors share from turning Match into a scan.
func (ix *SelectorIndex) rarestLabel(namespace string, requirements labels.Requirements) []labelKey {
	rarest := []labelKey{{namespace: namespace}}
	fewest := math.MaxInt
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		var keys []labelKey
		selectors := 0
		for value := range r.Values() {
			key := labelKey{namespace, r.Key(), value}
			keys = append(keys, key)
			selectors += len(ix.byLabel[key])
		}
		if selectors < fewest {
			rarest = keys
			fewest = selectors
		}
	}
	return rarest
}

// Delete forgets the named object's selector.
func (ix *SelectorIndex) Delete(namespace, name string) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.remove(namespace, name)
}

func (ix *SelectorIndex) remove(namespace, name string) {
	id := types.NamespacedName{Namespace: namespace, Name: name}
	for _, key := range ix.keysOf[id] {
		delete(ix.byLabel[key], name)
		if len(ix.byLabel[key]) == 0 {
			delete(ix.byLabel, key)
		}
	}
	delete(ix.keysOf, id)
}

// Match returns, in no order, the names in the namespace whose selectors match the labels.
func (ix *SelectorIndex) Match(namespace string, set map[string]string) []string {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	var names []string
	try := func(key labelKey) {
		for name, selector := range ix.byLabel[key] {
			if selector.Matches(labels.Set(set)) {
				names = append(names, name)
			}
		}
	}
	try(labelKey{namespace: namespace})
	for key, value := range set {
		if key != "" {
			try(labelKey{namespace, key, value})
		}
	}
	return names
}
