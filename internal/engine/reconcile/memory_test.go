package reconcile

import (
	"maps"
	"sync"
	"testing"
)

func TestMemory(t *testing.T) {
	var m Memory[string, int]
	type counts = map[string]int
	add := func(n int) func(*int) bool {
		return func(value *int) bool {
			*value += n
			return *value != 0
		}
	}
	for _, step := range []struct {
		name string
		// do reports whether the call returned what it should.
		do   func() bool
		want counts
	}{
		{"the zero value is empty", func() bool { return m.Get("a") == 0 && !m.Delete("a") }, nil},
		{"the first value is taken", func() bool { return m.GetOrSet("a", 1) == 1 }, counts{"a": 1}},
		{"a later one is not", func() bool { return m.GetOrSet("a", 2) == 1 }, counts{"a": 1}},
		{"an update sees the old value", func() bool { return m.Update("a", add(2)) == 3 }, counts{"a": 3}},
		{"an update starts from zero", func() bool { return m.Update("b", add(1)) == 1 }, counts{"a": 3, "b": 1}},
		{"an update may forget", func() bool { return m.Update("b", add(-1)) == 0 }, counts{"a": 3}},
		{"zero is a value", func() bool { m.Set("b", 0); _, found := m.Lookup("b"); return found }, counts{"a": 3, "b": 0}},
		{"a value that is not kept", func() bool { m.SetOrDelete("b", 7, false); return m.Get("b") == 0 }, counts{"a": 3}},
		{"All is a copy", func() bool { clear(m.All()); return m.Get("a") == 3 }, counts{"a": 3}},
		{"a delete tells of the value", func() bool { return m.Delete("a") }, nil},
	} {
		if !step.do() {
			t.Errorf("%s: wrong result", step.name)
		}
		if got := m.All(); !maps.Equal(got, step.want) {
			t.Fatalf("%s: holds %v, want %v", step.name, got, step.want)
		}
	}

	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 1000 {
				m.Update("a", add(1))
			}
		})
	}
	writers.Wait()
	if got := m.Get("a"); got != 8000 {
		t.Errorf("8000 concurrent updates came to %d", got)
	}
}
