package dns

import (
	"maps"
	"slices"
	"sync"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// holdings has the sets at each of a Service's names, with those of its marks.
type holdings map[string][]zone.Set

// mirror is the zone as last read, with the changes made since. Syncs read only this, so that the requests
// to a provider do not grow with the number of Services. What is out of date in it fails a precondition.
type mirror struct {
	mu       sync.Mutex
	services map[loop.Key]holdings
	// doubted are the names at which a change has failed, perhaps in part, since they were read.
	doubted map[string]bool
	// since has the steps taken during a reading, which it may or may not show. It is nil between readings.
	since []zone.Step
}

func newMirror() *mirror { return &mirror{doubted: map[string]bool{}} }

// reload replaces the content with what list returns. Only one may run at a time.
func (m *mirror) reload(list func() ([]zone.Set, error)) error {
	m.mu.Lock()
	m.since = []zone.Step{}
	answered := maps.Clone(m.doubted)
	m.mu.Unlock()

	sets, err := list()

	m.mu.Lock()
	defer m.mu.Unlock()
	since := m.since
	if m.since = nil; err != nil {
		return err
	}
	m.services = map[loop.Key]holdings{}
	for _, s := range sets {
		m.edit(s.Name, func(held []zone.Set) []zone.Set { return append(held, s) })
	}
	m.replay(since)
	maps.DeleteFunc(m.doubted, func(name string, _ bool) bool { return answered[name] })
	return nil
}

func (m *mirror) edit(name string, change func([]zone.Set) []zone.Set) {
	name = marked(name)
	key, ok := serviceOf(name)
	if !ok {
		return
	}
	if m.services[key] == nil {
		m.services[key] = holdings{}
	}
	names := m.services[key]
	if names[name] = change(slices.Clone(names[name])); len(names[name]) == 0 {
		delete(names, name)
	}
}

func (m *mirror) replay(steps []zone.Step) {
	for _, step := range steps {
		subject := step.Subject()
		m.edit(subject.Name, func(held []zone.Set) []zone.Set {
			held = slices.DeleteFunc(held, func(s zone.Set) bool { return s.Name == subject.Name && s.Type == subject.Type && !s.Special })
			if step.New != nil {
				held = append(held, *step.New)
			}
			return held
		})
	}
}

// took records steps that succeeded.
func (m *mirror) took(steps []zone.Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replay(steps)
	if m.since != nil {
		m.since = append(m.since, steps...)
	}
}

// doubt marks a name as unknown until a reading that starts after now.
func (m *mirror) doubt(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.doubted[name] = true
}

// of returns what a Service's names hold, and those that are unknown. It fails before the first reading.
func (m *mirror) of(service loop.Key) (held holdings, doubted []string, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name := range m.doubted {
		if key, _ := serviceOf(name); key == service {
			doubted = append(doubted, name)
		}
	}
	return maps.Clone(m.services[service]), doubted, m.services != nil
}

// keys returns the Services that have a name in the zone.
func (m *mirror) keys() []loop.Key {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.services))
}
