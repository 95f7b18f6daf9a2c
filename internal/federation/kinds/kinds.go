// Package kinds is the table of what differs between federated kinds: what a copy leaves out, how an
// object is divided, and how its members' status is merged. It is pure.
package kinds

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// Object is an object of any kind.
type Object = unstructured.Unstructured

// Division is how an object is shared between members.
type Division int

// The divisions.
const (
	// Whole gives each member the same.
	Whole Division = iota
	// Replicas divides spec.replicas.
	Replicas
	// Parts divides a Job, once.
	Parts
	// Budget divides an autoscaler's limits.
	Budget
)

// Kind is a row of the table. The zero value copies objects whole and leaves their status alone.
type Kind struct {
	Division Division
	// Conditions says that the status has conditions, and can take one of ours.
	Conditions bool

	// podSpec is the path to a workload's pod spec, and started to a status field that shows that it has pods.
	podSpec, started []string
	pods             podFields
	data             bool
	// local marks a kind without pods whose status a controller of the hub would write.
	local bool
	// grants marks roles and bindings.
	grants    bool
	hubOnly   func(*Object) bool
	withhold  func(*Object, HubOnlyNamespace) Withheld
	allocated func(*Object) []Allocation
	strip     func(*Object, placement.Record)
	merge     func(Members) (map[string]any, error)
}

// Workload reports whether a local controller would start or scale pods for the kind.
func (k Kind) Workload() bool { return k.podSpec != nil || k.Division == Budget }

// Contested reports whether another controller manager on the hub would act on the kind's objects as if they were the hub's own.
func (k Kind) Contested() bool { return k.Workload() || k.local }

// Started reports whether the workload's status shows pods.
func (k Kind) Started(obj *Object) bool {
	if k.started == nil {
		return false
	}
	value, found, _ := unstructured.NestedFieldNoCopy(obj.Object, k.started...)
	return found && !empty(value)
}

// Int returns a number of an object, or 0 if either is absent.
func Int(obj *Object, path ...string) int64 {
	if obj == nil {
		return 0
	}
	n, _, _ := unstructured.NestedInt64(obj.Object, path...)
	return n
}

// Text returns a string of an object, or "" if either is absent.
func Text(obj *Object, path ...string) string {
	if obj == nil {
		return ""
	}
	s, _, _ := unstructured.NestedString(obj.Object, path...)
	return s
}

// Bool returns a flag of an object, or false if it is absent.
func Bool(obj *Object, path ...string) bool {
	b, _, _ := unstructured.NestedBool(obj.Object, path...)
	return b
}

// Draft returns a shallow copy. Its metadata may be changed, and its spec only through SetSpec. The rest is shared
// with the original, which also makes comparing the two quick.
func Draft(obj *Object) *Object {
	draft := &Object{Object: maps.Clone(obj.Object)}
	if metadata, ok := obj.Object["metadata"].(map[string]any); ok {
		draft.Object["metadata"] = maps.Clone(metadata)
	}
	return draft
}

// SetSpec sets a field of the spec, where the object has one, and leaves alone any other object that shares that spec.
func SetSpec[T int64 | bool](obj *Object, field string, value T) {
	if spec, ok := obj.Object["spec"].(map[string]any); ok {
		spec = maps.Clone(spec)
		spec[field] = value
		obj.Object["spec"] = spec
	}
}
