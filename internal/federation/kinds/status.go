package kinds

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// Members is what a hub object's status is made from.
type Members struct {
	Hub    *Object
	Record placement.Record
	// Copies are those that can be seen, by member.
	Copies map[string]*Object
	// Lost are the members that have been unreachable past the grace period.
	Lost sets.Set[string]
	// Idle are the members in which no pod is meant to mount a claim that others' pods do.
	Idle sets.Set[string]
	// Current means that each member that is not lost holds the present spec.
	Current bool
	// Halt, unless empty, is why a rollout in stages has halted.
	Halt string
	Now  time.Time
}

// observed reports whether the members' controllers have all acted on the present spec. Without a copy, none has.
func (m Members) observed() bool {
	for _, c := range m.Copies {
		if Int(c, "status", "observedGeneration") < c.GetGeneration() {
			return false
		}
	}
	return m.Current && len(m.Copies) > 0
}

// generation returns the observedGeneration that the hub's object should show.
func (m Members) generation() int64 {
	if m.observed() {
		return m.Hub.GetGeneration()
	}
	return Int(m.Hub, "status", "observedGeneration")
}

// Status returns a copy of an object's status.
func Status(obj *Object) map[string]any {
	status, _, _ := unstructured.NestedMap(obj.Object, "status")
	if status == nil {
		return map[string]any{}
	}
	return status
}

// Merges reports whether the kind's status comes from the members.
func (k Kind) Merges() bool { return k.merge != nil }

// Merge returns the status that the hub's object should have.
func (k Kind) Merge(m Members) (map[string]any, error) {
	if k.merge == nil {
		return Status(m.Hub), nil
	}
	return k.merge(m)
}

// part is one member's copy, of which only the status is filled in.
type part[T any] struct {
	member string
	copy   *T
}

// typed adapts a function that sets the status of a Go type. The parts are sorted by member.
func typed[T any](merge func(hub *T, parts []part[T], m Members)) func(Members) (map[string]any, error) {
	return func(m Members) (map[string]any, error) {
		converter := runtime.DefaultUnstructuredConverter
		hub := new(T)
		// No status depends on the pod template, which is the bulk of a workload.
		if err := converter.FromUnstructured(withoutSpec(m.Hub.Object, "template"), hub); err != nil {
			return nil, err
		}
		var parts []part[T]
		for _, member := range slices.Sorted(maps.Keys(m.Copies)) {
			p := part[T]{member, new(T)}
			if err := converter.FromUnstructured(map[string]any{"status": m.Copies[member].Object["status"]}, p.copy); err != nil {
				return nil, fmt.Errorf("read the status in %s: %w", member, err)
			}
			parts = append(parts, p)
		}
		merge(hub, parts, m)
		merged, err := converter.ToUnstructured(hub)
		return Status(&Object{Object: merged}), err
	}
}

// mergeAny serves kinds that the table does not know. It adds up counts of replicas, keeps a condition
// true only if it is so everywhere, and keeps any other field only if the members agree on it.
func mergeAny(m Members) (map[string]any, error) {
	var statuses []map[string]any
	for _, member := range slices.Sorted(maps.Keys(m.Copies)) {
		statuses = append(statuses, Status(m.Copies[member]))
	}
	merged := mergeFields(statuses)
	delete(merged, "observedGeneration")
	if generation := m.generation(); generation > 0 {
		merged["observedGeneration"] = generation
	}
	for _, condition := range items(merged["conditions"]) {
		if _, has := condition["observedGeneration"]; has {
			delete(condition, "observedGeneration")
			if m.Current && conditionsObserved(m.Copies) {
				condition["observedGeneration"] = m.Hub.GetGeneration()
			}
		}
	}
	return merged, nil
}

func conditionsObserved(copies map[string]*Object) bool {
	for _, c := range copies {
		for _, condition := range items(Status(c)["conditions"]) {
			if generation, has := condition["observedGeneration"].(int64); has && generation < c.GetGeneration() {
				return false
			}
		}
	}
	return true
}

func mergeFields(objects []map[string]any) map[string]any {
	merged := map[string]any{}
	for _, object := range objects {
		for key := range object {
			if _, done := merged[key]; !done {
				merged[key] = mergeField(key, objects)
			}
		}
	}
	maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
	return merged
}

func mergeField(key string, objects []map[string]any) any {
	var total int64
	var nested []map[string]any
	counted := false
	same := true
	for _, object := range objects {
		switch value := object[key].(type) {
		case int64:
			total += value
			counted = strings.HasSuffix(strings.ToLower(key), "replicas")
		case map[string]any:
			nested = append(nested, value)
		}
		same = same && reflect.DeepEqual(object[key], objects[0][key])
	}
	switch {
	case counted:
		return total
	case key == "conditions":
		return mergeConditions(objects)
	case len(nested) == len(objects):
		return mergeFields(nested)
	case same:
		return objects[0][key]
	}
	return nil
}

// mergeConditions keeps one condition of each type: the first that is not True, or else a True one if every member has it.
func mergeConditions(objects []map[string]any) any {
	byType := map[string][]map[string]any{}
	for _, object := range objects {
		for _, condition := range items(object["conditions"]) {
			name, _ := condition["type"].(string)
			byType[name] = append(byType[name], condition)
		}
	}
	var merged []any
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		all := byType[name]
		if i := slices.IndexFunc(all, func(c map[string]any) bool { return c["status"] != string(metav1.ConditionTrue) }); i >= 0 {
			merged = append(merged, all[i])
		} else if len(all) >= len(objects) {
			merged = append(merged, all[0])
		}
	}
	if merged == nil {
		return nil
	}
	return merged
}
