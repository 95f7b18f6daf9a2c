package kinds

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// Allocation is a value that the hub fills in unless the user gives it. It is copied only if given.
type Allocation struct {
	// Key names it in the record.
	Key string

	parent map[string]any
	field  string
	// owned is its path in managedFields.
	owned []string
}

// allocation returns the field of parent, whose own path in managedFields is given.
func allocation(parent map[string]any, field string, path ...string) Allocation {
	key := field
	if value, ok := parent[field]; ok {
		key = fmt.Sprintf("%s=%v", field, value)
	}
	return Allocation{Key: key, parent: parent, field: field, owned: append(path, "f:"+field)}
}

// Allocations returns the values of an object that the hub may have filled in.
func (k Kind) Allocations(obj *Object) []Allocation {
	if k.allocated == nil {
		return nil
	}
	return k.allocated(obj)
}

// Given reports whether a user set the value. The object must have its managedFields: what the API server fills in
// has no manager, and what the hub's controllers fill in has theirs.
func (a Allocation) Given(obj *Object) bool {
	entries, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "managedFields")
	return slices.ContainsFunc(items(entries), func(entry map[string]any) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(entry, append([]string{"fieldsV1"}, a.owned...)...)
		return found && entry["manager"] != "kube-controller-manager"
	})
}

// Recorded returns what a record says of the value, if it says anything.
func (a Allocation) Recorded(r placement.Record) (given, known bool) {
	// A claim that was placed without this note had its class copied and its volume left out. Its copies can change neither.
	if unnoted := len(r.Members) > 0 && r.Given == nil; unnoted && (a.field == claimClass || a.field == claimVolume) {
		return a.field == claimClass, true
	}
	given, known = r.Given[a.Key]
	return given, known
}

// dropAllocated takes what was not given out of a copy.
func dropAllocated(all []Allocation, record placement.Record) {
	for _, a := range all {
		if !record.Given[a.Key] {
			delete(a.parent, a.field)
		}
	}
}
