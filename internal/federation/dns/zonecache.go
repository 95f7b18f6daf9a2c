package dns

import (
	"maps"
	"slices"
	"sync"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// setsByName has the sets at each of a Service's names, with those of its marks.
type setsByName map[string][]zone.Set

// zoneCache is the zone as last read, with the changes made since. Syncs read only this, so that the requests
// to a provider do not grow with the number of Services. A change based on a stale entry fails its precondition.
type zoneCache struct {
	mu       sync.Mutex
	services map[loop.Key]setsByName
	// unknown has the names at which a change has failed, perhaps in part, since they were read.
	unknown map[string]bool
	// duringReload has the steps taken during a reading, which it may or may not show. It is nil between readings.
	duringReload []zone.Step
}

func newZoneCache() *zoneCache { return &zoneCache{unknown: map[string]bool{}} }

// reload replaces the content with what list returns. Only one may run at a time.
func (z *zoneCache) reload(list func() ([]zone.Set, error)) error {
	z.mu.Lock()
	z.duringReload = []zone.Step{}
	answered := maps.Clone(z.unknown)
	z.mu.Unlock()

	sets, err := list()

	z.mu.Lock()
	defer z.mu.Unlock()
	duringReload := z.duringReload
	z.duringReload = nil
	if err != nil {
		return err
	}
	z.services = map[loop.Key]setsByName{}
	for _, s := range sets {
		z.edit(s.Name, func(held []zone.Set) []zone.Set { return append(held, s) })
	}
	z.replay(duringReload)
	maps.DeleteFunc(z.unknown, func(name string, _ bool) bool { return answered[name] })
	return nil
}

func (z *zoneCache) edit(name string, change func([]zone.Set) []zone.Set) {
	name = marked(name)
	key, ok := serviceOf(name)
	if !ok {
		return
	}
	if z.services[key] == nil {
		z.services[key] = setsByName{}
	}
	names := z.services[key]
	names[name] = change(slices.Clone(names[name]))
	if len(names[name]) == 0 {
		delete(names, name)
	}
}

func (z *zoneCache) replay(steps []zone.Step) {
	for _, step := range steps {
		subject := step.Subject()
		z.edit(subject.Name, func(held []zone.Set) []zone.Set {
			held = slices.DeleteFunc(held, func(s zone.Set) bool { return s.Name == subject.Name && s.Type == subject.Type && !s.Special })
			if step.New != nil {
				held = append(held, *step.New)
			}
			return held
		})
	}
}

// noteApplied records steps that succeeded.
func (z *zoneCache) noteApplied(steps []zone.Step) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.replay(steps)
	if z.duringReload != nil {
		z.duringReload = append(z.duringReload, steps...)
	}
}

// markUnknown marks a name as unknown until a reading that starts after now.
func (z *zoneCache) markUnknown(name string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.unknown[name] = true
}

// isRead reports whether there has been a reading.
func (z *zoneCache) isRead() bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	return z.services != nil
}

// of returns what a Service's names hold, and those that are unknown.
func (z *zoneCache) of(service loop.Key) (held setsByName, unknown []string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for name := range z.unknown {
		if key, _ := serviceOf(name); key == service {
			unknown = append(unknown, name)
		}
	}
	return maps.Clone(z.services[service]), unknown
}

// keys returns the Services that have a name in the zone.
func (z *zoneCache) keys() []loop.Key {
	z.mu.Lock()
	defer z.mu.Unlock()
	return slices.Collect(maps.Keys(z.services))
}
